"""Floods to a receiver that stays outside MPI. Under --full there are 31 senders, and it sleeps for 40 s."""

from testbed.marks import alone, either_pml, places
from testbed.settings import FULL

pytestmark = [
    places("iwarp-small+pml/4", quick="ib/4", full="roce/4 ib/5 ib/asan bed/4"),
    either_pml,
    *([alone] if FULL else []),
]


def test_floods(two_rails, place, tally):
    # With two devices, atomics are packets, and so are part of the flood.
    ranks = 32 if FULL and not place.emulated else 4
    tally.cases(two_rails.with_fabric("--retry-ms=10").run_cases("sleeper/*", ranks=ranks, osc="rdma"))
