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


def met_open_mpis_own_hang(job):
    """Open MPI 5.0.7 can hang in the fence of a later MPI_Session_init, over TCP too.

    A rank that waits for a lost message would also hold its peer in that fence, so both ranks must be there.
    """
    return len(job.lines("^stuck in MPI_Session_init")) == 2 and not job.said("^not ok|Signal:|^sim: ")


def test_four_sessions_in_turn_carry_their_messages_and_leave_nothing(host, tally):
    program = host.build / "test/mpi/sessions"
    # Open MPI itself leaves descriptors, so a rank without the plugin is the measure.
    control = host.mpirun(program, ranks=1, btl="self")
    assert control.ok
    (left_without_the_plugin,) = control.lines("^left: .* 0 KiB pinned")

    for _ in range(ATTEMPTS):
        # The pause after a failure lets the other rank say where it is, before mpirun ends it.
        job = host.mpirun("sh", "-c", '"$0" || { sleep 5; exit 1; }', program)
        if not met_open_mpis_own_hang(job):
            break
        tally.note("both ranks hung in MPI_Session_init")
    assert job.ok
    assert left_without_the_plugin in job.lines()


@under_own_pml
@pytest.mark.parametrize("level, locks", [("SERIALIZED", "no locks"), ("MULTIPLE", "locks for several threads")])
def test_the_pml_takes_locks_if_the_session_asks_for_threads(host, level, locks):
    job = host.mpirun(host.build / "test/mpi/sessions", f"MPI_THREAD_{level}", ranks=1, btl_base_verbose=10)
    assert job.ok
    assert job.said(f"pml_rdma: .*, with {locks}")
