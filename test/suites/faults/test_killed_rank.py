"""Open MPI 5.0 with fault tolerance on: a rank is killed, or a communicator revoked."""

import pytest

from testbed.marks import either_pml, needs, open_mpi_5, places

pytestmark = [
    places("ib/5 ib+pml/5", full="bed/5 iwarp-small/5"),
    either_pml,
    needs("mpi-programs test/mpi/survivors"),
    open_mpi_5,
]

paths = pytest.mark.parametrize("hosts", [2, 1], ids=["between hosts", "within a host"])


def tolerant_job(host, *command, **settings):
    return host.with_fabric("--retry-ms=500").mpirun("--with-ft", "ulfm", *command, btl_rdma_recovery_timeout=5,
                                                     **settings)


def run_cases(host, tally, hosts, pattern, victims=""):
    """With fault tolerance on, mpirun's status says nothing of the ranks', so a shell prints those of the survivors."""
    script = f'[[ "{victims}" != *$PMIX_RANK* ]] || exec "$@"; "$@"; echo "status $?"'
    options = ["--limit", 60, "--signals", host.new_directory(), *(["--control"] if hosts == 1 else [])]
    # Open MPI's own fence in MPI_Finalize can hang here, as docs/status.md says.
    skips_fence = int(hosts == 1 and victims != "")
    job = tolerant_job(host, "bash", "-c", script, "rank", host.cases_program, *options, pattern, ranks=4,
                       hosts=hosts, btl="self,sm,rdma", async_mpi_finalize=skips_fence)
    tally.cases(job)
    assert job.find(r"^status (\d+)") == ["0"] * (4 - len(victims))


def test_the_other_ranks_finish(host):
    script = '[ $PMIX_RANK != 3 ] || exec "$0"; "$0"; echo "rank $PMIX_RANK has status $?"'
    job = tolerant_job(host, "sh", "-c", script, host.build / "test/mpi/survivors", ranks=4)
    assert job.ok
    assert sorted(job.find(r"rank (\d) finished")) == ["0", "1", "2"]
    assert job.find(r"rank \d has status (\d+)") == ["0", "0", "0"]


@paths
def test_a_revoked_communicator(host, tally, hosts):
    run_cases(host, tally, hosts, "revoke/*")


@paths
def test_requests_that_wait_for_the_dead(host, tally, hosts):
    run_cases(host, tally, hosts, "last/killed_peer_ends_pending_requests", victims="1")


@paths
def test_messages_that_the_dead_had_announced(host, tally, hosts):
    run_cases(host, tally, hosts, "last/killed_peer_had_announced_messages", victims="1")
