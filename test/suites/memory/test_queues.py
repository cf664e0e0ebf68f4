"""The queues fit the job, with no parameter set."""

from testbed.marks import alone, places
from testbed.settings import FULL

pytestmark = [places("ib/4", full="broadcom/4 sriov-ib/4"), alone]


def test_the_shared_receive_queue_grows_and_shrinks(host, tally):
    job = host.run_cases("counted/bursts_to_a_computing_rank", "counted/the_receive_queue_shrinks_again",
                         ranks=130 if FULL else 26, osc="rdma")
    tally.cases(job)


def test_the_ranks_of_a_host_keep_within_the_devices_queue_pairs(host):
    # Eight ranks would want 120, and none of them is ever refused one.
    job = host.with_fabric("--device-qps=96").with_counts().run_cases("counted/one_peer_after_another", ranks=16,
                                                                      btl_base_verbose=30)
    assert job.passed
    assert not job.said("creating a queue pair")


def test_the_providers_queues_fit_under_a_limit_of_8_mib(host):
    limited = host.with_fabric("--charge-queues").with_memlock(8192)
    job = limited.run_cases("counted/one_peer_after_another", ranks=32, btl_base_verbose=30)
    assert job.passed
    assert not job.said("creating a (queue pair|completion queue)")
