"""MPICH's test suite. The simulated fabric runs it all, after TCP; the real drivers then share the quick tests.

$BTL_RDMA_ONLY is a pattern for GROUP/PROGRAM that picks some of its tests.
"""

import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from testbed import mpich
from testbed.marks import alone, emulated, needs, places, simulated

pytestmark = [places(named="ib/4 iwarp-small/5 bed/4 bed/5"), needs("plugin"), alone]

ONLY = os.environ.get("BTL_RDMA_ONLY") or "*"
CONTROL_SECONDS = 20
# A test that takes longer on the simulated fabric takes minutes on the emulated hosts.
QUICK_SECONDS = 1.0
REPEATS = 3

# A test that fails over TCP is left out, so without these a broken control would leave nothing to fail.
# They lie about 5% under the figures in docs/conformance.md, since a few controls are close to their time limit.
LEAST_PASSES = {
    "4": {"pt2pt": 46, "rma": 148, "threads/pt2pt": 40, "spawn": 14},
    "5": {"pt2pt": 45, "rma": 140, "threads/pt2pt": 40, "spawn": 17},
}
LEAST_PASSES_ON_A_DRIVER = 60


def quick_list(place):
    """The names of the tests that passed quickly in the last whole run on the simulated fabric."""
    return mpich.SUITE / f"quick-{place.series}.json"


def judge(host, tally, test, seconds):
    job = test.run(host, "rdma", seconds)
    for _ in range(REPEATS):
        if not mpich.may_repeat(test, host.place.series, job):
            break
        tally.note(f"repeated, since the launcher crashed: {test.name}")
        job = test.run(host, "rdma", seconds)
    with tally.case(test.name):
        assert mpich.passed_over_the_plugin(job), job.excerpt()
    return job


@simulated
def test_what_passes_over_tcp(host, place, tally):
    def compare(test):
        if reason := mpich.exception_for(test, place.series):
            tally.note(f"excepted: {test.name}: {reason}")
            return None
        # One failure of the control may be chance, and must not excuse the plugin.
        if not any(mpich.has_no_errors(test.run(host, "tcp", CONTROL_SECONDS)) for _ in range(2)):
            tally.note(f"fails over TCP: {test.name}")
            return None
        return judge(host, tally, test, 3 * CONTROL_SECONDS)

    tests = mpich.built_tests(ONLY)
    # A job's start is mostly waiting.
    with ThreadPoolExecutor(2) as pool:
        passes = {test: job for test, job in zip(tests, pool.map(compare, tests))
                  if job and mpich.passed_over_the_plugin(job)}
    counts = Counter(test.group for test in passes)
    tally.note(f"{len(tests)} compile, and these pass: {dict(counts)}")
    assert passes
    if ONLY == "*":
        quick_list(place).write_text(json.dumps([test.name for test in passes if passes[test].seconds < QUICK_SECONDS]))
        for group, least in LEAST_PASSES[place.series].items():
            assert counts[group] >= least


@emulated
def test_a_share_of_the_quick_tests(host, place, tally):
    assert quick_list(place).exists(), "run the whole suite on the simulated fabric first"
    share = json.loads(quick_list(place).read_text())[0 if place.fabric == "rxe" else 1::2]
    jobs = [judge(host, tally, test, 120) for test in mpich.built_tests(ONLY) if test.name in share]
    assert sum(map(mpich.passed_over_the_plugin, jobs)) >= (LEAST_PASSES_ON_A_DRIVER if ONLY == "*" else 1)
