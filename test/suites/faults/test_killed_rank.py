"""Open MPI 5.0 with fault tolerance on: one of four ranks is killed."""

from testbed.marks import needs, places

pytestmark = [places("ib/5", full="bed/5 iwarp-small/5"), needs("plugin test/mpi/survivors")]


def test_the_other_ranks_finish(host):
    # With fault tolerance on, mpirun's status says nothing of the ranks', so a shell prints those of the survivors.
    script = '[ $PMIX_RANK != 3 ] || exec "$0"; "$0"; echo "rank $PMIX_RANK has status $?"'
    quick = host.with_fabric("--retry-ms=500")
    job = quick.mpirun("--with-ft", "ulfm", "sh", "-c", script, host.build / "test/mpi/survivors", ranks=4,
                       btl_rdma_recovery_timeout=5)
    assert job.ok
    assert sorted(job.find(r"rank (\d) finished")) == ["0", "1", "2"]
    assert job.find(r"rank \d has status (\d+)") == ["0", "0", "0"]
