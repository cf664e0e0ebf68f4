"""Sessions, which start and end MPI several times in one process."""

from testbed.marks import either_pml, needs, open_mpi_5, places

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
