"""Other compilers and processors build the plugin with warnings as errors, and their Open MPI loads it."""

from testbed.marks import needs, places
from testbed.places import FOREIGN_PROCESSORS
from testbed.settings import CACHE
from testbed.source_builds import open_mpi_prefix

pytestmark = [places(full="host/clang host/source host/conda host/aarch64 host/ppc64le"), needs("tool-programs")]


def test_both_components_pass_their_checks_at_load(host, place):
    is_foreign = place.build in FOREIGN_PROCESSORS
    prefix = CACHE / place.build / "emulated" if is_foreign else open_mpi_prefix(place.build)
    info = host.run(prefix / "bin/ompi_info", "--parsable", "--all")
    assert info.ok
    assert info.said("^mca:btl:rdma:param:btl_rdma_if_include:")
    assert info.said("^mca:pml:rdma:param:pml_rdma_unexpected_limit:")
