"""Large transfers are shared between the rails. bench/run --only rails measures what that gains."""

import pytest

from testbed.marks import either_pml, places

pytestmark = [places(quick="ib/4", full="bed/4 bed/5 sim/4"), either_pml]


@pytest.fixture
def reporting(place):
    """The parameters of a job that has just two rails, and reports on them."""
    return {"btl_rdma_report": 1, "btl_rdma_if_include": "simib*" if place.fabric == "mixed" else None}


def test_each_of_two_rails_carries_at_least_40_percent(two_rails, reporting):
    job = two_rails.run_cases("script/64_mib", **reporting)
    assert job.passed
    first, second = map(int, job.find(r"rank 0 rail .*RDMA (\d+) bytes"))
    assert min(first, second) >= (64 << 20) * 2 // 5 + (256 << 10)


def test_the_ranks_of_a_host_spread_their_messages(two_rails, reporting):
    job = two_rails.run_cases("first/crossed", ranks=4, **reporting)
    assert job.passed
    assert job.said("rank [02] rail [a-z]*0:1: .*; sent [1-9]")
    assert job.said("rank [02] rail [a-z]*1:1: .*; sent [1-9]")


def test_windows(two_rails, tally):
    tally.cases(two_rails.run_cases("atomic/fetch_and_add_64", "window/large", ranks=4, osc="rdma"))
