"""What the plugin says and writes when a rank ends otherwise than by a plain MPI_Finalize."""

import json

import pytest

from testbed.marks import either_pml, on, open_mpi_5, places, simulated

pytestmark = [places("ib+pml/4 iwarp-small/5", full="ib+ibcm/4 ib+rdmacm/4 ib/5 iwarp-small/4 bed/4"), either_pml]


def reports_in(directory):
    return {report["rank"]: report for report in map(json.loads, map(type(directory).read_text, directory.iterdir()))}


@pytest.mark.parametrize("ending", ["abort", "crash", "exit", "crash_under_atomics"])
def test_the_peers_of_a_rank_that_ends_itself_are_silent(host, scratch, ending):
    # The devices give the dead rank up long before the launcher ends the others.
    job = host.with_fabric("--retry-ms=50").run_cases(f"last/{ending}", ranks=4, btl_rdma_summary=1, btl_rdma_syslog=1,
                                                      btl_rdma_report_dir=scratch)
    assert job.failed_in_order
    assert not job.said("btl_rdma:")
    reports = reports_in(scratch)
    assert all(report["faults"] == [] and report["outcome"] != "failed" for report in reports.values())
    if ending == "exit":
        assert reports[1]["outcome"] == "exited"


def test_the_summary_does_not_keep_a_dying_job_alive(host):
    job = host.run_cases("--limit", 30, "last/crash_before_finalize", ranks=4, btl_rdma_summary=1)
    assert job.failed_in_order


@open_mpi_5
def test_the_summary_of_a_job_that_outlives_a_rank(host):
    job = host.mpirun("--with-ft", "ulfm", host.cases_program, "--limit", 50, "last/crash_before_finalize", ranks=4,
                      btl_rdma_summary=1)
    assert not job.said("time limit")
    assert job.said_once("btl_rdma: summary")
    assert job.said("3 of 4 ranks")


@simulated
@on("ib")
def test_a_dead_rank_that_the_launcher_misses_is_named_in_one_line(host):
    # The shell outlives the program, and holds the rank's connection to the launcher open.
    hidden = host.with_fabric("--retry-ms=50").as_each_rank('[ "$PMIX_RANK" != 1 ] || { "$@"; exec sleep 100; }')
    job = hidden.run_cases("last/crash", btl_rdma_recovery_timeout=3)
    assert job.failed_in_order
    assert job.said_once("btl_rdma: giving up on rank 1 on host n2: it has ended.*Look for its own error$")
    assert not job.said("was lost|adapter|cable")


def test_a_program_that_leaves_mpi_t_open_gets_its_report(host, scratch):
    job = host.run_cases("last/mpi_t_left_open", btl_rdma_report=1, btl_rdma_report_dir=scratch, btl_rdma_summary=1)
    assert job.passed
    assert sorted(job.find(r"report of rank (\d) on n.: finished")) == ["0", "1"]
    assert job.said_once("btl_rdma: summary")
    assert [report["outcome"] for report in reports_in(scratch).values()] == ["finished"] * 2
