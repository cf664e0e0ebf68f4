"""Many short jobs with crossed first messages, which must end cleanly and leave nothing behind."""

from testbed.marks import either_pml, places
from testbed.process import wait_until
from testbed.settings import FULL

pytestmark = [
    places("rxe/4 siw+pml/4", quick="ib/4 iwarp-small+pml/4", full="bed/5 rxe+oob/4 sim/4 ib+ibcm/4 ib+rdmacm/4"),
    either_pml,
]


def kernel_resources(host):
    return host.must("rdma", "resource") + host.must("remote", "n2", "rdma resource")


def test_jobs_end_cleanly_and_leave_nothing(host, place):
    # The simulated fabric finds leaks by itself, and on the emulated hosts the kernel is asked.
    before = kernel_resources(host) if place.emulated else None
    for number in range(100 if FULL else 2 if place.emulated else 4):
        job = host.with_fabric("--no-leaks").run_cases("first/crossed", ranks=4 if number % 4 == 1 else 2)
        assert job.passed
        assert not job.said("btl_rdma:")
    if place.emulated:
        # The kernel may release a connection a little after its process has ended.
        wait_until(lambda: kernel_resources(host) == before, 60, f"rdma resource to show again:\n{before}", 0.5)
