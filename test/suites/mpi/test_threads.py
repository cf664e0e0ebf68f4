"""Eight threads in each rank, under MPI_THREAD_MULTIPLE."""

import pytest

from testbed.marks import either_pml, only, places
from testbed.settings import SOURCE

pytestmark = [
    places("rxe+pml/4 ib+ibcm/4 ib+rdmacm+pml/4 connectx/4 connectx+pml/5", quick="ib+oob/4",
           full="bed/4 bed/5 rxe+oob/4 sim/4 sim/5 sim/tsan ib+ibcm/tsan mixed/asan mlx5/4 mlx5/5"),
    either_pml,
]

not_emulated = only(lambda place: not place.emulated)


@pytest.fixture
def watched(host, place, scratch):
    """As `host`, and in the build tsan it leaves ThreadSanitizer's reports in the scratch directory."""
    if place.build != "tsan":
        return host
    options = f"suppressions={SOURCE}/test/mpi/open_mpi.tsan exitcode=0 history_size=7 log_path={scratch}/tsan"
    # Open MPI's memory hooks crash under ThreadSanitizer once a thread ends.
    return host.with_env(TSAN_OPTIONS=options, OMPI_MCA_memory="^patcher")


def own_races(host, scratch):
    """The reports of races in which Open MPI makes neither access."""
    logs = list(scratch.glob("tsan.*"))
    return host.on_profile(None).must("awk", "-f", SOURCE / "test/mpi/own_races.awk", *logs) if logs else ""


def test_two_ranks(watched, scratch, tally):
    tally.cases(watched.run_cases("--threads", "first/eight_threads_at_once", "thread/*", mpi_yield_when_idle=1,
                                  osc="rdma"))
    races = own_races(watched, scratch)
    assert not races, races


@not_emulated
def test_four_ranks(watched, scratch, tally):
    tally.cases(watched.run_cases("--threads", "first/eight_threads_at_once", "thread/small_messages", ranks=4))
    races = own_races(watched, scratch)
    assert not races, races


@not_emulated
def test_one_thread_beside_the_service_thread(watched, scratch, tally):
    """The service thread then takes its turn without a lock."""
    tally.cases(watched.run_cases("first/crossed", "data/both_ways", "recovery/*", "progress/*"))
    races = own_races(watched, scratch)
    assert not races, races


@only(lambda place: place.build == "tsan")
def test_a_race_would_be_reported(watched, scratch):
    assert watched.run_cases("--threads", "planted/race").passed
    reports = [line for line in own_races(watched, scratch).splitlines() if "data race " in line]
    assert any("thread_cases.cpp" in line or "planted" in line for line in reports)
