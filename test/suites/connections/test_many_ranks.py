"""Jobs with many ranks: 16 on the emulated hosts, and 24 or 128 on the simulated fabric."""

import pytest

from testbed.marks import alone, either_pml, only, places, simulated
from testbed.settings import FULL

pytestmark = [places("ib+oob/4", full="bed/4 ib+ibcm/4 ib+rdmacm/4 iwarp-small/4"), alone, either_pml]


@pytest.fixture
def ranks(place):
    return 16 if place.emulated else 128 if FULL else 24


def test_all_to_all(host, ranks, tally):
    tally.cases(host.run_cases("crowd/all_to_all", ranks=ranks), f"{ranks} ranks")


def test_with_at_most_8_connections(host, ranks, tally):
    job = host.run_cases("crowd/all_to_all", "crowd/connections_are_closed", "crowd/windows_with_a_sleeper",
                         ranks=ranks, btl_rdma_max_connections=8, osc="rdma")
    tally.cases(job, f"{ranks} ranks")


def test_asynchronous_modex(host, tally):
    # With several ranks on a host, MPI_Init compares their PMLs, which then fails now and again over any transport.
    tally.cases(host.run_cases("crowd/all_to_all", ranks=2, pmix_base_async_modex=1, pmix_base_collect_data=0))


@simulated
def test_a_device_with_6_queue_pairs(host, tally):
    tally.cases(host.with_fabric("--qp-limit=6").run_cases("crowd/all_to_all", "crowd/connections_are_closed",
                                                           ranks=16))


@simulated
def test_two_rails_and_3_queue_pairs(two_rails, tally):
    tally.cases(two_rails.with_fabric("--qp-limit=3").run_cases("crowd/large_all_to_all", ranks=6))


@only(lambda place: place.simulated and place.connector != "oob")
def test_resolution_blocked_for_3_s(host, tally):
    blocked = host.with_fabric("--block-resolve-ms=3000", "--no-umad")
    tally.cases(blocked.run_cases("crowd/all_to_all", ranks=24))
