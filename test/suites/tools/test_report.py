"""The report, and what is said when a job would not use RDMA."""

import json
from types import SimpleNamespace

import pytest

from testbed.marks import either_pml, places, under_ob1
from testbed.settings import SOURCE

pytestmark = [places("ib+pml/4", quick="ib/4", full="ib/5 bed/4 bed/5"), either_pml]

HEADER_BYTES = {"ob1": 14, "rdma": 16}


@pytest.fixture(scope="module")
def known_traffic(host):
    """A job that reports, and rank 0's JSON report.

    Rank 0 sends 1,000 messages of 100 bytes, each behind the PML's header, and confirms the 1 MiB that it reads.
    """
    reports = host.new_directory() / "reports"
    job = host.run_cases("last/known_traffic", btl_rdma_report=1, btl_rdma_report_dir=reports)
    (path,) = reports.glob("*.0.json")
    return SimpleNamespace(job=job, report=json.loads(path.read_text()))


def with_half_the_ranks(host, **parameters):
    """Runs a job whose ranks on n2 do without the plugin."""
    script = '((PMIX_RANK % 2 == 0)) || export OMPI_MCA_btl=self,vader,tcp; exec "$@"'
    return host.mpirun("bash", "-c", script, "bash", host.cases_program, "script/any_transport", ranks=4,
                       btl="self,vader,tcp,rdma", btl_tcp_if_include="eth0", **parameters)


def test_a_job_reports(known_traffic):
    assert known_traffic.job.passed


def test_the_report_agrees_with_what_was_sent(known_traffic, place):
    job, sent = known_traffic.job, known_traffic.report["counters"]["bytes_sent"]
    assert 0 < sent - 1000 * (100 + HEADER_BYTES[place.pml]) <= 64
    assert job.said(f"rank 0 sent: 1001 messages, {sent} bytes")
    assert job.said("rank 0 RDMA: 0 writes, 0 bytes; [1-9] reads, 1048576 bytes")
    assert job.said(f"rank 1 received: 1001 messages, {sent} bytes")
    assert job.said("rank 0 peers: 1,")
    assert job.said("rank 0 rail [a-z]*0:1: (InfiniBand|RoCE|iWARP), connector .*; RDMA 1048576 bytes")


def test_mpi_t_reads_the_same(known_traffic):
    job, report = known_traffic.job, known_traffic.report
    for name in "messages_sent", "bytes_sent", "messages_received", "bytes_received", "bytes_got":
        assert job.find(f"^# MPI_T {name} (.*)") == [str(report["counters"][name])]
    for name in "bytes_sent", "rdma_bytes":
        assert job.find(f"^# MPI_T rail0_{name} (.*)") == [str(report["rails"][0][name])]


def test_a_directory_that_cannot_be_made_is_named(host):
    job = host.run_cases("data/synchronous", btl_rdma_report_dir="/dev/null/x")
    assert job.passed
    assert job.said("cannot make /dev/null/x: .*btl_rdma_report_dir")


def test_the_programs_own_sigterm_handler_still_runs(host, scratch, tally):
    tally.cases(host.run_cases("signals/chained_sigterm", btl_rdma_report_dir=scratch / "reports"))


def test_a_host_that_falls_back_warns_once(host):
    job = with_half_the_ranks(host)
    assert job.passed
    assert job.said_once("btl_rdma:")
    assert job.said(r"^\[n1.*falling back .*rank [13] on host n2 cannot be reached")


def test_btl_rdma_required_ends_the_job_at_first_contact(host):
    job = with_half_the_ranks(host, btl_rdma_required=1)
    assert not job.ok
    assert job.said("btl_rdma_required is set and rank [13] on host n2 cannot be reached")
    assert not job.said("^ok")


def test_btl_rdma_required_ends_a_job_with_no_usable_port_at_the_start(host):
    job = host.run_cases("script/any_transport", btl="self,tcp,rdma", btl_rdma_if_exclude="*", btl_rdma_required=1)
    assert not job.ok
    assert job.said(r"btl_rdma_required is set and host n. has no usable port \(.*left out by btl_rdma_if_exclude")
    assert not job.said("^ok")


def test_btl_openib_parameters_get_one_notice(host):
    job = host.run_cases("data/synchronous", ranks=4, btl_openib_if_include="mlx4_0",
                         btl_openib_receive_queues="P,128")
    assert job.passed
    assert job.said_once("btl_rdma:")
    assert job.said("use btl_rdma_if_include=mlx4_0")
    assert job.said("receive_queues: no equivalent")


def test_the_example_site_configuration_runs_a_job(host):
    example = SOURCE / "tools/openmpi-mca-params.conf.example"
    assert host.run_cases("data/synchronous", "window/fence", pml=None, btl=None, mca_base_param_files=example).passed


def under_another_pml(host, **parameters):
    """UCX carries the job over TCP, which it does only when it is told to."""
    return host.with_env(UCX_TLS="tcp,self", UCX_NET_DEVICES="lo").run_cases(
        "script/any_transport", hosts=1, pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any", **parameters)


@under_ob1
def test_btl_rdma_required_ends_a_job_that_another_pml_has_won(host):
    job = under_another_pml(host, btl_rdma_required=1)
    assert job.failed_in_order
    assert job.said_once("btl_rdma_required is set and another PML won: Open MPI chose ucx")
    assert not job.said("^ok")


@under_ob1
def test_the_report_of_such_a_job_says_that_the_plugin_was_not_used(host):
    job = under_another_pml(host, btl_rdma_report=1, btl_rdma_summary=1)
    assert job.passed
    assert job.said("report of rank 1 on n1: not used: another PML won")
    assert job.said_once("btl_rdma: summary")
