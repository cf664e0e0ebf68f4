"""Messages between two ranks, with nothing tuned."""

from testbed.marks import either_pml, places
from testbed.settings import FULL

pytestmark = [
    places("rxe/4 siw+pml/4 rxe+pml/5 ib/5 ib-no-ip+pml/4 mixed/4 vendors/4 ib+ibcm/4 ib+rdmacm+pml/4"
           " iwarp-small+pml/4 connectx+pml/4 connectx-roce/4 connectx-verbs/4",
           quick="ib/4 ib+pml/4 roce/4 iwarp-small/4 connectx/4",
           full="siw/5 rxe+oob/4 rxe+oob/5 sim/asan ib+ibcm/asan ib+rdmacm/asan"
                " mlx5/4 mlx5/5 connectx/asan connectx+ibcm/4 connectx+rdmacm/4"
                " ib/source rxe/source ib/conda rxe/conda ib/clang"),
    either_pml,
]


def test_by_rdma_read(host, tally):
    tally.cases(host.run_cases("first/crossed", "data/*", "datatype/*", "cache/*", "ring/*", "progress/*",
                               "recovery/*", "profiler/*", "last/freed_requests_are_delivered"))


def test_without_rdma_read(host, place, tally):
    """Large messages then go by RDMA write under ob1, and by copy under pml/rdma."""
    cases = ["data/*", "datatype/*", "cache/*"]
    if not (FULL or place.simulated):
        cases = ["data/both_ways", "data/read_only_source", "data/synchronous", "cache/munmap"]
    tally.cases(host.run_cases("--write", "first/connects_on_first_use", *cases, "recovery/rendezvous_*",
                               "last/sends_are_delivered", btl_rdma_flags="send,put"))
