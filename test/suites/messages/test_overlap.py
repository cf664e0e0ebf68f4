"""Under pml/rdma, a message moves while both of its ranks are outside MPI."""

from testbed.marks import places, simulated, under_own_pml

pytestmark = [
    places("ib+pml/4 connectx+pml/5 siw+pml/4",
           full="sim+pml/4 sim+pml/5 mlx5+pml/4 ib+pml/asan bed+pml/4 bed+pml/5"),
    under_own_pml,
]


def test_the_first_test_finds_it_complete(host, tally):
    tally.cases(host.run_cases("first/overlap_of_64_*", "overlap/*"))


@simulated
def test_a_wildcard_and_a_sender_that_was_never_named(host, tally):
    tally.cases(host.run_cases("first/overlap_from_any_source"))


@simulated
def test_under_thread_multiple(host, tally):
    tally.cases(host.run_cases("--threads", "overlap/64_mib_posted_first", "overlap/vector_sent_first"))


@simulated
def test_beyond_the_locked_memory_limit(host, tally):
    tally.cases(host.with_memlock(8192).run_cases("first/overlap_of_64_*", "overlap/64_mib_posted_first"))
