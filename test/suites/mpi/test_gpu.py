"""GPU buffers under Open MPI 5.0, with a stand-in accelerator."""

import pytest

from testbed.marks import either_pml, needs, places

pytestmark = [
    places("roce/5 roce+pml/5", full="sim/5 bed/5"),
    needs("mpi-programs test/accelerator/mca_accelerator_standin.la"),
    either_pml,
]


@pytest.fixture
def gpu_job(host):
    host = host.with_components(host.build / "components", host.build / "test/accelerator/.libs")
    path = host.environment["OMPI_MCA_mca_base_component_path"]
    return lambda *cases, **settings: host.run_cases(
        *cases, accelerator="standin", osc="rdma", mca_base_component_path=path, **settings)


def test_messages_and_windows(gpu_job, tally):
    job = gpu_job("gpu/*")
    tally.cases(job)
    with tally.case("a window in GPU memory gets its notice"):
        assert job.said("a window is served by copying.* are GPU memory")


def test_without_rdma_read(gpu_job, tally):
    tally.cases(gpu_job("gpu/messages_*", btl_rdma_flags="send,put"))


def test_two_ranks_on_a_host(gpu_job, tally):
    tally.cases(gpu_job("gpu/*window*", ranks=4))


def test_a_copy_that_fails_ends_the_job_with_the_cause(gpu_job, place):
    job = gpu_job("script/gpu_copy_fails")
    if place.own_pml:
        # It leaves the copy to Open MPI's convertor, which aborts.
        assert not job.ok
        assert job.said("Error in accelerator memcpy")
    else:
        assert job.failed_in_order
        assert job.said("btl_rdma: a copy to or from a GPU buffer failed")
