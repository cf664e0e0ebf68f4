"""Windows over memory that cannot be pinned."""

import pytest

from testbed.marks import either_pml, emulated, needs, open_mpi_5, places, simulated

pytestmark = [
    places("iwarp-small/4 ib/5", quick="ib/4", full="bed/4 bed/5 sim/4 sim/5 sim/asan"),
    needs(packages="e2fsprogs"),
    either_pml,
]

NOTICE = "btl_rdma: a window is served by copying at its target, which is slower"
TWO_ON_A_HOST = {"ranks": 4, "btl": "self,vader,rdma", "osc": "rdma"}


@pytest.fixture
def limited(host):
    return host.with_memlock(8192)


@pytest.fixture
def ext4(network):
    """A directory on each host in a file system whose shared mappings the kernel refuses to pin."""
    network.on_both("truncate -s 32M /run/ext4.img && mkfs.ext4 -q /run/ext4.img && mkdir -p /run/ext4 &&"
                    " mount -o loop /run/ext4.img /run/ext4")
    yield "/run/ext4"
    network.on_both("umount /run/ext4 && rm /run/ext4.img")


def test_read_only_memory(host, tally):
    job = host.run_cases("any_memory/read_only", osc="rdma")
    tally.cases(job)
    with tally.case("it gets no notice"):
        assert not job.said(NOTICE)


@emulated
def test_a_shared_file(host, ext4, tally):
    job = host.with_env(BTL_RDMA_TEST_FILES=ext4).run_cases(
        "any_memory/shared_file", osc="rdma", mca_base_env_list="BTL_RDMA_TEST_FILES")
    tally.cases(job)
    with tally.case("it gets one notice on each host"):
        assert len(job.lines(f"{NOTICE}: .*shared mapping of a file")) == 2


def test_a_window_beyond_the_limit(limited, tally):
    job = limited.run_cases("beyond_the_limit/window_of_64_mib", osc="rdma")
    tally.cases(job)
    with tally.case("it gets one notice on each host"):
        assert len(job.lines(NOTICE + r": cannot pin 65\d{3} KiB.* is 8192 KiB")) == 2


def test_a_put_to_read_only_memory_ends_the_job_with_the_cause(host):
    job = host.run_cases("script/put_to_read_only_window", osc="rdma")
    assert job.failed_in_order
    assert not job.said("^(not )?ok ")
    assert job.said("btl_rdma: giving up on rank 1.*cannot be written")


@simulated
def test_two_ranks_on_a_host(limited, tally):
    job = limited.run_cases("beyond_the_limit/every_flavour", **TWO_ON_A_HOST)
    tally.cases(job)
    with tally.case("they give one notice"):
        assert len(job.lines(f"{NOTICE}: cannot pin")) == 2


@simulated
def test_without_loopback(limited, tally):
    tally.cases(limited.run_cases("beyond_the_limit/every_flavour", btl_rdma_loopback=0, **TWO_ON_A_HOST))


@simulated
def test_through_faults(limited, tally):
    faulty = limited.with_fabric("--break=0.01", "--retry-ms=10")
    tally.cases(faulty.run_cases("beyond_the_limit/every_flavour", btl_rdma_atomics="emulated", **TWO_ON_A_HOST))


@simulated
@open_mpi_5
def test_a_failed_get_ends_a_job_that_tolerates_failed_processes(host):
    quick = host.with_fabric("--retry-ms=500")
    job = quick.mpirun("--with-ft", "ulfm", host.cases_program, "script/get_from_killed_rank", osc="rdma",
                       btl_rdma_recovery_timeout=5)
    # With fault tolerance on, mpirun exits with 0 whatever has become of the ranks.
    assert job.said("btl_rdma: ending the job, since an access to a window of rank 1 failed")
    assert not job.said("returned")
