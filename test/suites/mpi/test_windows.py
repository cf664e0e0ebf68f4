"""One-sided communication, with two ranks on each host and the shared-memory BTL on."""

import pytest

from testbed.marks import either_pml, not_on, on, places, simulated
from testbed.settings import FULL

pytestmark = [
    places("iwarp-small+pml/4 broadcom/4 mana/4 fat-node/4 siw/4 connectx/4", quick="ib/4",
           full="bed/4 bed/5 vendors/4 sim/4 sim/5 sim/asan mlx5/4 mlx5/5 connectx/asan"
                " ib/source rxe/source ib/conda rxe/conda ib/clang"),
    either_pml,
]

JOB = {"ranks": 4, "btl": "self,vader,rdma", "osc": "rdma"}


@pytest.fixture
def lazy(host):
    """Writes on the simulated fabric land as late as the rules allow."""
    return host.with_fabric("--lazy-writes")


@pytest.fixture
def variations(place):
    """The emulated hosts are slow, so they usually get a sample."""
    if place.emulated and not FULL:
        return ["absent/targets_of_created_window", "atomic/fetch_and_add_64"]
    return ["absent/*", "window/*", "atomic/*"]


def test_defaults(lazy, tally):
    tally.cases(lazy.run_cases("absent/*", "window/*", "steady/*", "atomic/*", **JOB))


def test_without_loopback(lazy, variations, tally):
    tally.cases(lazy.run_cases(*variations, btl_rdma_loopback=0, **JOB))


@not_on("siw", "iwarp-small")
def test_emulated_atomics(lazy, variations, tally):
    tally.cases(lazy.run_cases(*variations, btl_rdma_atomics="emulated", **JOB))


@simulated
@pytest.mark.parametrize("flags", ["send,put", "send,get", "send"])
def test_flags(lazy, tally, flags):
    tally.cases(lazy.run_cases("window/large", "atomic/fetch_and_add_64", btl_rdma_flags=flags, **JOB))


@on("iwarp-small")
def test_unequal_read_depths(host, tally):
    tally.cases(host.with_fabric("--shallow-host=2").run_cases("steady/*", "window/large", **JOB))


@on("rxe")
def test_roce_beside_iwarp(host, network, tally):
    network.set_devices("rxe0,siw1")
    tally.cases(host.run_cases("atomic/fetch_and_add_*", "window/large", **JOB))
