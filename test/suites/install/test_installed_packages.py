"""What the suite "packages" has built runs a two-host job with no path set. That suite must have run before."""

import pytest

from testbed.marks import places
from testbed.settings import BUILDS

pytestmark = places(full="rxe/4 rxe/5")

# One of dpkg's triggers indexes all manual pages, which takes an emulated host many minutes.
WAYS = {
    "clone": ("make -s -C clone install", "make -s -C clone uninstall"),
    "tarball": ("make -s -C btl-rdma-*/ install", "make -s -C btl-rdma-*/ uninstall"),
    "package": ("dpkg --no-triggers -i debian/btl-rdma_*.deb", "dpkg --no-triggers -r btl-rdma"),
}


@pytest.mark.parametrize("way", WAYS)
def test_it_installs_runs_and_is_removed(host, network, place, way):
    work = BUILDS / "packages" / place.build
    assert work.is_dir(), f'run "test/run --full packages host/{place.build}" first'
    install, remove = (f"cd '{work}' && {command}" for command in WAYS[way])
    pmix_settings = "cksum /usr/lib/*/pmix2/share/pmix-mca-params* || true"
    before = network.on_n1(pmix_settings)

    user = host.as_installed()
    try:
        network.on_both(install)
        assert user.run("btl-rdma-info").ok
        links = user.mpirun("btl-rdma-check")
        assert links.ok
        assert links.said(" 0 broken")
        for pml in "ob1", "rdma":
            assert user.run_cases("data/synchronous", "data/read_only_source", pml=pml, btl=None).passed
    finally:
        network.on_both(remove)
    assert network.on_n1(pmix_settings) == before
    assert not user.run("ompi_info").said("MCA (btl|pml): rdma ")
