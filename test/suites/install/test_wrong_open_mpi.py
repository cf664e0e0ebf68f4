"""The plugin built for Open MPI 4.1, loaded into 5.0."""

import pytest

from testbed.marks import needs, places
from testbed.settings import BUILDS

pytestmark = [places("host/5"), needs("mpi-programs tools/btl-rdma-info 4:test/own-series")]


@pytest.fixture
def mismatched(host):
    return host.with_components(BUILDS / "4/components")


def test_it_declines_with_a_message(mismatched):
    # As on a site that has both series, the plugin finds the library that it was linked with.
    site = mismatched.with_env(LD_LIBRARY_PATH=BUILDS / "4/test/own-series")
    job = site.run_cases("script/any_transport", ranks=1, btl=None)
    assert job.passed
    assert job.said_once("btl_rdma:")
    assert job.said(r"btl_rdma: .*built for Open MPI 4\.1")


def test_without_the_library_of_its_own_series_the_job_still_runs(mismatched):
    assert mismatched.run_cases("script/any_transport", btl=None).passed


@pytest.mark.parametrize("libraries, cause", [
    (BUILDS / "4/test/own-series", r"btl_rdma: .*built for Open MPI 4\.1"),
    (None, "unable to open mca_pml_rdma: libopen-pal"),
], ids=["both series", "one series"])
def test_a_job_that_names_the_pml_ends_in_order(mismatched, libraries, cause):
    """Open MPI's own help text can be lost when the job ends, so the cause must be said without it."""
    site = mismatched.with_env(LD_LIBRARY_PATH=libraries)
    job = site.run_cases("script/any_transport", ranks=1, btl=None, pml="rdma")
    assert job.failed_in_order
    assert job.said(cause)


@pytest.mark.parametrize("naming", [{"btl": None, "pml": "rdma"}, {"btl": "self,rdma"}], ids=["pml", "btl"])
def test_whichever_rank_ends_the_job_says_why(mismatched, naming):
    site = mismatched.with_env(LD_LIBRARY_PATH=BUILDS / "4/test/own-series")
    job = site.as_each_rank("export OMPI_COMM_WORLD_LOCAL_RANK=1").run_cases("script/any_transport", ranks=1, **naming)
    assert job.failed_in_order
    assert job.said(r"btl_rdma: .*built for Open MPI 4\.1")


def test_btl_rdma_info_finds_it(mismatched):
    info = mismatched.run(mismatched.build / "tools/btl-rdma-info")
    assert not info.ok
    assert info.said(r"^error \[wrong-open-mpi\]: Open MPI 5.* cannot use ")
    assert info.said("^PML: this Open MPI cannot load .*/mca_pml_rdma.so")
