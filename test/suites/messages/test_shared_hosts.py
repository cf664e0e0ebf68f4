"""Messages among four ranks, two on each host."""

from testbed.marks import either_pml, only, places
from testbed.settings import FULL

pytestmark = [
    places("rxe+pml/4 siw/4 ib+ibcm+pml/4 iwarp-small+pml/4", quick="ib/4 iwarp-small/4",
           full="bed/5 rxe+oob/4 rxe+oob/5 sim/4 sim/asan ib+rdmacm/4 ib+ibcm/asan ib+rdmacm/asan"),
    either_pml,
]

on_iwarp_or_full = only(lambda place: FULL or (place.fabric == "iwarp-small" and not place.connector))


def test_groups(host, tally):
    tally.cases(host.run_cases("first/sender_unknown_to_sleeping_receiver", "group/*",
                               "last/unreceived_sends_do_not_hang", ranks=4))


@on_iwarp_or_full
def test_first_and_last_messages(host, tally):
    tally.cases(host.run_cases("first/connects_on_first_use", "last/sends_are_delivered", ranks=4))


@on_iwarp_or_full
def test_without_loopback(host, tally):
    tally.cases(host.run_cases("script/same_host_by_shared_memory", ranks=4, btl="self,vader,rdma",
                               btl_rdma_loopback=0))
