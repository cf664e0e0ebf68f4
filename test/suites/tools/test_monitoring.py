"""The job's summary, its metrics and syslog, and what the ranks' files say of traffic and faults."""

import json
import os
import re
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from testbed.marks import alone, either_pml, needs, on, places, simulated, under_ob1, under_own_pml
from testbed.scripted_job import ScriptedJob, run_with_script
from testbed.settings import SOURCE

pytestmark = [places("ib+pml/4 ib/5", full="ib/4 connectx/4 bed/4 bed/5"), either_pml,
              needs("mpi-programs tool-programs")]

MIB = 1 << 20
FLAP = "switch-port {0} down; sleep 0.5; switch-port {0} up; sleep 2"


def reports_in(directory):
    return [json.loads(path.read_text()) for path in directory.glob("*.json")]


def summary_of(job):
    """The lines of the summary, of which all but the first are indented."""
    (summary,) = re.findall(r"(?m)^\[.*btl_rdma: summary.*(?:\n  .*)*", job.output)
    return summary.splitlines()


def metrics_in(host, path):
    """Each series with its value, once promtool has accepted the file."""
    text = path.read_text()
    copy = host.new_directory() / "metrics"
    copy.write_text(text)
    assert os.system(f"'{SOURCE}/test/lib/promtool' check metrics <'{copy}'") == 0
    return {series: float(value) for series, value in re.findall(r"(?m)^(btl_rdma_.*) (\S+)$", text)}


def value_of(metrics, name, *labels):
    (value,) = (value for series, value in metrics.items()
                if series.startswith(f"btl_rdma_{name}{{") and all(label in series for label in labels))
    return value


@pytest.fixture(scope="module")
def healthy(host):
    """Rank 0 sends rank 1 a thousand messages of 100 bytes and reads 1 MiB from it. Ranks 2 and 3 do likewise."""
    directory = host.new_directory()
    began = time.time()
    job = host.with_env(SLURM_JOB_ID=4711).run_cases(
        "last/known_traffic", ranks=4, btl_rdma_summary=1, btl_rdma_report_dir=directory / "a/b",
        btl_rdma_metrics_dir=directory, btl_rdma_syslog=1)
    assert job.passed
    reports = {report["rank"]: report for report in reports_in(directory / "a/b")}
    return SimpleNamespace(job=job, directory=directory, reports=reports, began=began)


def test_a_healthy_job_has_one_short_summary_and_nothing_else(healthy):
    assert healthy.job.said_once("btl_rdma:")
    lines = summary_of(healthy.job)
    assert len(lines) <= 8
    assert "4 ranks on 2 hosts" in lines[0]


def test_the_file_says_who_sent_what(healthy, place):
    report = healthy.reports[0]
    assert (report["format"], report["scheduler_job"], report["job_size"], report["pml"]) == (2, "4711", 4, place.pml)
    assert healthy.began - 60 < report["started"] <= report["ended"] < time.time() + 60
    assert report["peers"] == [{"host": "n2", "ranks": [1], "messages_sent": [1001], "bytes_put": [0],
                                "bytes_sent": [report["counters"]["bytes_sent"]], "bytes_got": [MIB]}]
    assert sum(report["rails"][0]["connections"].values()) == report["counters"]["connections"] == 1
    sizes = {size["up_to"]: size for size in report["sizes"]}
    assert sizes[256]["messages"] == 1000
    assert sum(size["messages"] for size in sizes.values()) == 1001
    assert sum(size["transfers"] for size in sizes.values()) == report["counters"]["gets"]


def test_each_host_has_one_file_of_metrics_with_the_sums_of_its_ranks(healthy, host):
    assert len(list(healthy.directory.glob("btl-rdma.*"))) == 2
    (path,) = healthy.directory.glob("*.n1.prom")
    metrics = metrics_in(host, path)
    assert value_of(metrics, "ranks", 'state="finished"', 'host="n1"', 'scheduler_job="4711"') == 2
    assert value_of(metrics, "messages_sent_total") == 2002
    assert value_of(metrics, "rail_rdma_bytes_total") == 2 * MIB


def test_metrics_are_rewritten_while_the_job_runs_and_old_ones_removed(host, scratch):
    stale, foreign = scratch / "btl-rdma.1.n1.prom", scratch / "other.prom"
    for path in stale, foreign:
        path.write_text("")
        os.utime(path, (0, 0))
    job = ScriptedJob(host, "script/small_messages", btl_rdma_metrics_dir=scratch, btl_rdma_metrics_interval="1s")
    seen, deadline = set(), time.time() + 100
    while len(seen) < 3 and time.time() < deadline:
        for path in set(scratch.glob("*.n1.prom")) - {stale}:
            metrics = metrics_in(host, path)
            assert value_of(metrics, "ranks", 'state="running"') == 1
            seen.add(value_of(metrics, "messages_sent_total"))
        time.sleep(0.2)
    assert job.finish().passed
    assert len(seen) == 3
    assert foreign.exists() and not stale.exists()


@simulated
def test_a_job_id_full_of_markup_stays_a_label(host, scratch):
    assert host.with_env(PBS_JOBID='<b>"} 1\nx{\\é').run_cases("data/synchronous", btl_rdma_metrics_dir=scratch).passed
    (path,) = scratch.glob("*.n2.prom")
    assert value_of(metrics_in(host, path), "peers_total", r'scheduler_job="<b>\"} 1%0Ax{\\%C3%A9"') == 1


def test_a_directory_for_metrics_that_cannot_be_made_is_named_once_for_each_host(host):
    job = host.run_cases("data/synchronous", ranks=4, btl_rdma_metrics_dir="/dev/null/x")
    assert job.passed
    assert sorted(job.find(r"^\[(n.).*cannot make /dev/null/x: .*btl_rdma_metrics_dir")) == ["n1", "n2"]


@pytest.mark.parametrize("case", ["straggler", "released_in_finalize"])
def test_the_summary_waits_for_ranks_that_finish_late(host, case):
    job = host.run_cases(f"last/{case}", ranks=4, btl_rdma_summary=1)
    assert job.passed
    assert ": 4 ranks on 2 hosts" in summary_of(job)[0]


@simulated
@under_ob1
@pytest.mark.parametrize("setting, finding", [("OMPI_MCA_btl=self,vader,tcp", "2 of 4 ranks"),
                                              ("OMPI_MCA_btl_rdma_if_exclude=*", "did not use")])
def test_the_summary_names_a_host_that_fell_back(host, setting, finding):
    job = host.as_each_rank(f'((PMIX_RANK % 2 == 0)) || export "{setting}"').run_cases(
        "--limit", 40, "script/any_transport", ranks=4, btl="self,vader,tcp,rdma", btl_tcp_if_include="eth0",
        btl_rdma_summary=1)
    assert job.passed
    summary = "\n".join(summary_of(job))
    assert finding in summary
    assert re.search("fell back.* n2", summary)


@simulated
def test_a_port_that_is_down_at_the_start_is_mentioned_once_for_its_host(two_rails):
    lacking = two_rails.with_fabric("--down=n2:simib1:1")
    job = lacking.run_cases("data/synchronous", ranks=4, btl_rdma_summary=1)
    assert job.passed
    assert job.said_once(r"^\[n2.*fewer rails \(simib1:1: the port is down\)")
    assert any("n2" in line and "simib1:1" in line for line in summary_of(job))
    assert not lacking.run_cases("data/synchronous", btl_rdma_if_exclude="simib1:1").said("btl_rdma:")


@simulated
def test_so_is_a_host_whose_ports_are_all_down(host):
    job = host.with_fabric("--down=n1:simib0:1", "--down=n2:simib0:1").run_cases(
        "script/any_transport", ranks=4, btl="self,tcp,rdma", btl_tcp_if_include="eth0")
    assert job.passed
    assert sorted(job.find(r"btl_rdma: host (.*) has no usable port \(simib0:1: the port is down\)")) == ["n1", "n2"]
    assert len(job.lines("btl_rdma:")) == 2


@simulated
def test_a_flap_is_in_the_files_and_once_in_its_hosts_syslog(two_rails, scratch):
    job = run_with_script(two_rails, "script/busy", FLAP.format("n2 simib0:1"), ranks=4, btl_rdma_syslog=1,
                          btl_rdma_report_dir=scratch)
    assert job.passed
    assert job.said_once('^# syslog <12> btl_rdma: host="n2" .* event="fault" port="simib0:1" cause="port down"')
    assert job.said_once('^# syslog <13> btl_rdma: host="n2" .* event="recovered" port="simib0:1" cause="port down"')
    for report in reports_in(scratch):
        assert report["counters"]["faults"] == len(report["faults"])
        if report["host"] == "n2":
            (fault,) = report["faults"]
            assert (fault["port"], fault["cause"], fault["peer_host"]) == ("simib0:1", "port down", None)
            assert report["started"] < fault["began"] < fault["began"] + fault["seconds"] < report["ended"]
        else:
            assert all((fault["peer_host"], fault["peer_port"]) == ("n2", "simib0:1") for fault in report["faults"])


@simulated
def test_the_files_of_a_job_that_a_dead_link_ended_name_the_port(host, scratch):
    job = run_with_script(host.with_fabric("--retry-ms=200"), "script/busy", "switch-port n2 simib0:1 down", ranks=4,
                          btl_rdma_recovery_timeout=2, btl_rdma_report_dir=scratch, btl_rdma_summary=1,
                          btl_rdma_syslog=1)
    assert job.failed_in_order
    assert job.said('^# syslog <11> .* event="failed" reason="giving up on rank')
    picture = host.on_profile(None).run(host.build / "tools/btl-rdma-report", scratch)
    assert picture.said("simib0:1.* n2|n2.* simib0:1")


@alone
@on("ib")
@under_own_pml
def test_among_eight_hosts_the_first_finding_names_the_port_that_flaps(host, scratch):
    fabric = host.with_fabric("--hosts=8", "--rails=2", "--retry-ms=200")
    job = run_with_script(fabric, "script/all_to_all", "; ".join([FLAP.format("n5 simib1:1")] * 2), ranks=32, hosts=8,
                          btl="self,vader,rdma", btl_rdma_summary=1, btl_rdma_report_dir=scratch)
    assert job.passed
    lines = summary_of(job)
    assert ": 32 ranks on 8 hosts" in lines[0]
    assert len(lines) <= 12
    assert max(Counter(job.find(r"^\[(n\d):.* was lost")).values()) <= 2
    from_files = host.on_profile(None).must(host.build / "tools/btl-rdma-report", scratch).splitlines()
    for text in lines, from_files:
        first = next(line for line in text if re.match(r"  (Fault|Warning|Advice): ", line))
        assert set(re.findall(r"\bn\d\b", first)) == {"n5"}
        assert set(re.findall(r"simib\d:\d", first)) == {"simib1:1"}
