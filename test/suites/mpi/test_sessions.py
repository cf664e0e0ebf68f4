"""Sessions, which start and end MPI several times in one process."""

import pytest

from testbed.marks import either_pml, needs, open_mpi_5, places, under_own_pml

pytestmark = [
    places("iwarp-small/5 iwarp-small+pml/5", full="bed/5 sim/5"),
    needs("plugin test/mpi/sessions"),
    open_mpi_5,
    either_pml,
]

# The hang strikes about one job in six, so five in a row mean that something else is wrong.
ATTEMPTS = 5


def run_past_open_mpis_own_hang(host, tally, ranks, **options):
    """Open MPI 5.0.7 can hang in the fence of a later MPI_Session_init, over TCP and with one rank too.

    A rank that waits for a lost message would also hold its peer in that fence, so every rank must be there.
    """
    for _ in range(ATTEMPTS):
        # The pause after a failure lets the other rank say where it is, before mpirun ends it.
        job = host.mpirun("sh", "-c", '"$0" || { sleep 5; exit 1; }', host.build / "test/mpi/sessions", ranks=ranks,
                          **options)
        if len(job.lines("^stuck in MPI_Session_init")) != ranks or job.said("^not ok|Signal:|^sim: "):
            break
        tally.note("every rank hung in MPI_Session_init")
    return job


def test_four_sessions_in_turn_carry_their_messages_and_leave_nothing(host, tally):
    # Open MPI itself leaves descriptors, so a rank without the plugin is the measure.
    control = run_past_open_mpis_own_hang(host, tally, ranks=1, btl="self")
    assert control.ok
    (left_without_the_plugin,) = control.lines("^left: .* 0 KiB pinned")

    job = run_past_open_mpis_own_hang(host, tally, ranks=2)
    assert job.ok
    assert left_without_the_plugin in job.lines()


@under_own_pml
@pytest.mark.parametrize("level, locks", [("SERIALIZED", "no locks"), ("MULTIPLE", "locks for several threads")])
def test_the_pml_takes_locks_if_the_session_asks_for_threads(host, level, locks):
    job = host.mpirun(host.build / "test/mpi/sessions", f"MPI_THREAD_{level}", ranks=1, btl_base_verbose=10)
    assert job.ok
    assert job.said(f"pml_rdma: .*, with {locks}")
