"""The counts that make the plugin fast, which repeat from run to run. bench/run reports them."""

import json
import statistics

import pytest

from testbed.marks import emulated, needs, places, simulated
from testbed.settings import SOURCE

pytestmark = [places("ib/4", full="rxe/4 rxe/5"), needs("bench-programs", packages="valgrind python3")]


@pytest.fixture(scope="module")
def counts(host, place):
    """The instructions of each stack, and its verbs for each message."""
    out = host.new_directory()
    # The benchmark sets up the simulated fabric by itself.
    bench = host.on_profile(None).with_env(PYTHONDONTWRITEBYTECODE=1, PYTHONPATH=SOURCE / "bench")
    bench.must("/usr/bin/python3", "-m", "harness", "measure", "--quick", "--parts", "counts",
               "--build", host.build, "--fabric", place.fabric, "--out", out)
    (part,) = out.glob("*.part.json")
    return json.loads(part.read_text())["result"]


def mean_exchange(counts, stack, library):
    """A send plus a receive, over sizes that take each branch of the copy and of the seal."""
    return statistics.mean(counts["instructions"][stack][f"exchange-{size}"][library] for size in (0, 4, 24, 100, 1000))


def test_the_plugins_own_instructions_for_an_exchange(counts):
    assert mean_exchange(counts, "btl/rdma", "mca_btl_rdma") <= 540


def test_the_plugins_own_instructions_for_an_idle_call(counts):
    assert counts["instructions"]["btl/rdma"]["idle-1"]["mca_btl_rdma"] <= 110


@emulated
def test_an_idle_call_takes_fewer_instructions_than_ucx(counts):
    assert counts["instructions"]["btl/rdma"]["idle-1"]["total"] < counts["instructions"]["pml/ucx"]["idle-1"]["total"]


@simulated
@pytest.mark.parametrize("verb, most", [("send_requests", 1.005), ("receive_requests", 0.005), ("completions", 0.018)])
def test_verbs_for_each_message(counts, verb, most):
    """A message takes one work request and no receive, and one in 63 completes."""
    assert counts["verbs"]["btl/rdma"]["ping-pong"][verb] <= most
