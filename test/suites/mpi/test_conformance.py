"""MPICH's test suite. The simulated fabric runs it all, beside a control; the real drivers then share the quick tests.

$BTL_RDMA_ONLY holds patterns for GROUP/PROGRAM that pick some of its tests.
"""

import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from testbed import mpich
from testbed.marks import alone, emulated, needs, places, simulated, under_ob1, under_own_pml

pytestmark = [
    places(named="ib/4 iwarp-small/5 bed/4 bed/5 ib+pml/4 iwarp-small+pml/5 bed+pml/4 bed+pml/5"),
    needs("plugin"),
    alone,
]

ONLY = os.environ.get("BTL_RDMA_ONLY") or "*"
TCP_SECONDS = 20
OB1_SECONDS = 60
# What is tested gets this many times its control's limit, so that a test near that limit does not fail by chance.
MARGIN = 3
# A test that takes longer on the simulated fabric takes minutes on the emulated hosts.
QUICK_SECONDS = 1.0
REPEATS = 3

# A test that fails over TCP is left out, so without these a broken control would leave nothing to fail.
# They lie about 5% under the figures in docs/status.md, since a few controls are close to their time limit.
LEAST_PASSES = {
    "4": {"pt2pt": 46, "rma": 148, "threads/pt2pt": 40, "spawn": 14},
    "5": {"pt2pt": 45, "rma": 140, "threads/pt2pt": 40, "spawn": 17},
}
LEAST_PASSES_OF_FURTHER_GROUPS = {"comm": 37, "datatype": 56, "coll": 147}
LEAST_PASSES_ON_A_DRIVER = 60


def quick_list(place):
    """The names of the tests that passed quickly in the last whole run on the simulated fabric."""
    return mpich.SUITE / f"quick-{place.pml}-{place.series}.json"


def attempt(host, tally, test, stack, seconds):
    job = test.run(host, stack, seconds)
    for _ in range(REPEATS):
        if not (reason := mpich.reason_to_repeat(test, host.place, job)):
            break
        tally.note(f"repeated, since {reason}: {test.name}")
        job = test.run(host, stack, seconds)
    return job


def judge(tally, test, stack, job):
    """Returns the job if it has passed."""
    with tally.case(test.name):
        assert mpich.passed_over_the_plugin(test, job, stack), job.excerpt()
        return job


def control_passes(host, test, stack, seconds):
    # One failure of the control may be chance, and must not excuse the plugin.
    return any(mpich.has_no_errors(test.run(host, stack, seconds)) for _ in range(2))


def run_all(place, tally, stack, compare):
    """`compare` returns the job of a test that has passed."""
    def unless_excepted(test):
        if reason := mpich.exception_for(test, place):
            tally.note(f"excepted: {test.name}: {reason}")
            return None
        return compare(test)

    tests = mpich.built_tests(ONLY, place.pml)
    # A job's start is mostly waiting.
    with ThreadPoolExecutor(2) as pool:
        passes = {test: job for test, job in zip(tests, pool.map(unless_excepted, tests)) if job}
    counts = Counter(test.group for test in passes)
    tally.note(f"{len(tests)} compile, and these pass: {dict(counts)}")
    assert passes
    if ONLY != "*":
        return
    if not stack.shares_hosts:
        quick_list(place).write_text(json.dumps([test.name for test in passes if passes[test].seconds < QUICK_SECONDS]))
    for group in mpich.GROUPS[place.pml]:
        assert counts[group] >= (LEAST_PASSES[place.series] | LEAST_PASSES_OF_FURTHER_GROUPS)[group]


@simulated
@under_ob1
def test_what_passes_over_tcp(host, place, tally):
    stack = mpich.Stack("ob1", "rdma")

    def compare(test):
        if control_passes(host, test, replace(stack, btl="tcp"), TCP_SECONDS):
            return judge(tally, test, stack, attempt(host, tally, test, stack, MARGIN * TCP_SECONDS))
        tally.note(f"fails over TCP: {test.name}")
        return None

    run_all(place, tally, stack, compare)


@simulated
@under_own_pml
@pytest.mark.parametrize("shares_hosts", [False, True], ids=["apart", "sharing"])
def test_what_passes_under_ob1(host, place, tally, shares_hosts):
    stack = mpich.Stack("rdma", "rdma", shares_hosts)

    def compare(test):
        job = attempt(host, tally, test, stack, MARGIN * OB1_SECONDS)
        control = replace(stack, pml="ob1")
        if mpich.passed_over_the_plugin(test, job, stack) or control_passes(host, test, control, OB1_SECONDS):
            return judge(tally, test, stack, job)
        tally.note(f"fails under ob1 too: {test.name}")
        return None

    run_all(place, tally, stack, compare)


@emulated
def test_a_share_of_the_quick_tests(host, place, tally):
    assert quick_list(place).exists(), "run the whole suite on the simulated fabric first"
    share = json.loads(quick_list(place).read_text())[0 if place.fabric == "rxe" else 1::2]
    stack = mpich.Stack(place.pml, "rdma")
    passes = [test for test in mpich.built_tests(ONLY, place.pml)
              if test.name in share and judge(tally, test, stack, attempt(host, tally, test, stack, 120))]
    assert len(passes) >= (LEAST_PASSES_ON_A_DRIVER if ONLY == "*" else 1)
