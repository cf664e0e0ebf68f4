"""What MPI says of point-to-point messages, on each path that a PML can take to a peer."""

import pytest

from testbed.marks import alone, either_pml, full_only, not_on, on, only, places, simulated, under_ob1

pytestmark = [
    places("ib/4 connectx+pml/5 host+pml/4", quick="ib+pml/4",
           full="sim/4 ib/5 iwarp-small/5 connectx/4 ib/asan host/5 bed/4 bed/5"),
    either_pml,
]

SHARED_MEMORY = "self,vader,rdma"


@pytest.fixture
def cases(place):
    """When ob1 truncates a rendezvous it writes past the buffer, over TCP and shared memory too."""
    truncation = "truncation/*" if place.own_pml else "truncation/small"
    return "matching/*", "probe/*", "mode/*", "request/*", "shape/*", truncation


@not_on("host")
def test_between_hosts(host, cases, tally):
    tally.cases(host.run_cases(*cases))


@under_ob1
@not_on("host")
def test_ob1_sees_the_whole_length_of_an_eager_message(host, tally):
    tally.cases(host.run_cases("truncation/middling"))


@simulated
def test_under_thread_multiple(host, cases, tally):
    tally.cases(host.run_cases("--threads", *cases))


@simulated
def test_within_a_host(host, cases, tally):
    tally.cases(host.run_cases("--control", *cases, hosts=1, btl=SHARED_MEMORY))


@not_on("host")
def test_two_ranks_on_each_host(host, tally):
    tally.cases(host.run_cases("matching/any_source_*", "matching/intercommunicators", ranks=4, btl=SHARED_MEMORY))


@simulated
def test_over_tcp_beside_a_device(host, cases, tally):
    tally.cases(host.run_cases("--control", *cases, btl="self,tcp", btl_tcp_if_include="eth0"))


@on("host")
@pytest.mark.parametrize("btl", [None, "self,tcp"], ids=["any BTL", "tcp"])
def test_with_no_device(host, cases, tally, btl):
    tally.cases(host.run_cases("--control", *cases, btl=btl))


@full_only
@alone
@only(lambda place: place.fabric == "ib" and place.build in ("4", "5"))
@pytest.mark.parametrize("options, hosts", [([], 2), (["--control"], 1)], ids=["between hosts", "within a host"])
def test_above_4_gib(host, tally, options, hosts):
    """The two ranks need 8 GiB of memory."""
    tally.cases(host.run_cases(*options, "huge/*", hosts=hosts, btl=SHARED_MEMORY))
