"""One of two rails is dead for a minute, or for 12 s outside --full, and the job goes on as on one rail."""

import time
from statistics import mean

import pytest

from testbed.marks import alone, either_pml, emulated, places, simulated
from testbed.scripted_job import ScriptedJob, run_with_script
from testbed.settings import FULL

pytestmark = [places("ib+oob/4", full="ib+ibcm/4 ib+rdmacm/4 rxe+oob/4 connectx+oob/4"), alone, either_pml]

SECONDS = 60 if FULL else 12
# The short form is no measurement. It only tells a job that has recovered from one that keeps stalling.
LEAST_RATIO = 0.9 if FULL else 0.5


def rate_of(job):
    assert job.passed
    return float(job.find(r"rank 0: \d+ stalls, then ([\d.]+) rounds")[0])


def assert_goes_on_as_on_one_rail(job, on_one_rail, tally):
    """The machine's own speed drifts, so `on_one_rail` has a job from before the fault's and one from after."""
    ratio = rate_of(job) / mean(map(rate_of, on_one_rail))
    stalls = job.find(r"(\d+) stalls")
    tally.note(f"stalls {' and '.join(stalls)}; {rate_of(job)} rounds a second, {ratio:.2f} of one rail")
    assert max(map(int, stalls)) <= 1
    for name in "n1", "n2":
        assert job.said_once(rf"^\[{name}.* rail .* was lost")
    assert not job.said("is back")
    assert ratio >= LEAST_RATIO


@simulated
@pytest.mark.parametrize("dead, left", [("simib0", "simib1"), ("simib1", "simib0")])
def test_a_pulled_cable(two_rails, tally, dead, left):
    def on_one_rail():
        return run_with_script(two_rails, "script/steady", f"sleep {SECONDS // 4}", btl_rdma_if_include=left)

    before = on_one_rail()
    job = run_with_script(two_rails, "script/steady", f"switch-port n2 {dead}:1 down; sleep {SECONDS}")
    assert_goes_on_as_on_one_rail(job, [before, on_one_rail()], tally)


@emulated
@pytest.mark.parametrize("dead, left", [("eth1", "eth2"), ("eth2", "eth1")])
def test_a_rail_that_drops_all_packets(two_rails, network, tally, dead, left):
    def on_one_rail():
        control = ScriptedJob(two_rails, "script/steady", btl_rdma_if_include=left)
        time.sleep(SECONDS // 4)
        return control.finish()

    before = on_one_rail()
    job = ScriptedJob(two_rails, "script/steady")
    network.await_traffic(dead, job.process)
    network.lose_packets(dead, 100)
    time.sleep(SECONDS)
    assert_goes_on_as_on_one_rail(job.finish(), [before, on_one_rail()], tally)
