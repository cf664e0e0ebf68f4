"""Jobs under the usual locked-memory limit, which several devices share. registration_cache has the real drivers."""

import pytest

from testbed.marks import either_pml, needs, not_on, only, places

pytestmark = [
    places("iwarp-small+pml/4 mixed/4", quick="ib/4", full="sim/4 sim/5 sim/asan"),
    needs("mpi-programs tool-programs test/mpi/app"),
    either_pml,
]


@pytest.fixture
def limited(host):
    return host.with_memlock(8192)


def test_more_traffic_than_fits(limited, tally):
    tally.cases(limited.run_cases("limit/starved_*", "limit/message_beyond_the_limit",
                                  "limit/more_in_flight_than_fits", "data/both_ways"))


@not_on("mixed")
def test_little_room_left(limited, tally):
    tally.cases(limited.run_cases("tight/*"))


@not_on("mixed")
def test_a_window_after_heavy_traffic(limited, tally):
    tally.cases(limited.run_cases("crowded/window_after_heavy_traffic", ranks=4))


@not_on("mixed")
def test_pending_sends_leave_room_for_connections(limited, place, tally):
    ranks = 4 if place.fabric.startswith("ib") else 24
    tally.cases(limited.run_cases("first/pending_sends_leave_room_for_connections", ranks=ranks))


# The tool asks ompi_info, which cannot load a sanitized plugin.
@only(lambda place: place.fabric == "ib" and place.build != "asan")
def test_btl_rdma_info_fails_under_just_the_limits_that_stop_the_plugin(host):
    too_little, enough = 0, 2048
    while enough - too_little > 4:
        middle = (too_little + enough) // 2
        if host.with_memlock(middle).run(host.build / "tools/btl-rdma-info").ok:
            enough = middle
        else:
            too_little = middle

    command = [*f"mpirun -n 1 --mca pml {host.place.pml} --mca btl self,rdma --mca btl_rdma_required 1".split(),
               host.build / "test/mpi/app"]
    fitting, starved = host.with_memlock(enough).run(*command), host.with_memlock(too_little).run(*command)
    assert fitting.ok
    assert fitting.said("^ok rank 0")
    assert not starved.ok
    assert starved.said("cannot pin")
