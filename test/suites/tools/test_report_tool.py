"""btl-rdma-report, on files of both formats and on what else a directory may hold. The findings have unit tests."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from testbed import browser
from testbed.marks import needs, places
from testbed.report_files import PORTS, START, bytes_between, flap, healthy_job, write

pytestmark = [places(quick="host/4", full="host/asan"), needs("tools/btl-rdma-report")]

FORMAT_1 = Path(__file__).parent / "reports-format-1"
HOSTS = ["n1", "n2", "n3", "n10"]
MARKUP = "</svg></script><img src=x onerror=alert(1)>\"'&amp;"
in_chromium = needs("tools/btl-rdma-report", packages="chromium")


@pytest.fixture
def tool(host):
    def run(*arguments, status=0, **options):
        done = subprocess.run([host.build / "tools/btl-rdma-report", *arguments], capture_output=True,
                              encoding="utf-8", timeout=300, **options)
        assert done.returncode == status, done.stderr
        return done
    return run


@pytest.fixture
def jobs_in(tool):
    return lambda *arguments: json.loads(tool("--json", *arguments).stdout)["jobs"]


def flapping(hosts=HOSTS, per_host=2, **options):
    return [flap(record, hosts[1], PORTS[1], [40, 100]) for record in healthy_job(hosts, per_host, **options)]


def changed(records, **changes):
    return [{**record, **changes} for record in records]


def test_files_of_format_1_open_whole(tool, jobs_in):
    records = [json.loads(path.read_text()) for path in FORMAT_1.iterdir()]
    (job,) = jobs_in(FORMAT_1)
    assert job["counters"] == {name: sum(record["counters"][name] for record in records)
                               for name in records[0]["counters"]}
    assert (job["job"], job["outcomes"], job["findings"]) == (842661889, {"finished": 4}, [])
    assert job["bytes"] == sum(rail["bytes_sent"] + rail["rdma_bytes"] for each in records for rail in each["rails"])
    assert "Rails: simib0:1 53%, simib1:1 47%" in tool("--strict", f"{FORMAT_1}/").stdout
    assert "do not list their traffic by peer" in tool("--html", "-", FORMAT_1).stdout


def test_the_first_finding_names_the_port_and_each_flap_is_listed_once(tool, jobs_in, scratch):
    write(scratch, flapping())
    assert "\n  Fault: Port mlx5_1:1 on n2 went down 2 times, for 10 s in all, " in tool(scratch).stdout
    assert tool("--strict", "--verbose", scratch, status=1).stdout.count("mlx5_1:1 on n2: port down, for 5 s") == 2
    (job,) = jobs_in(scratch)
    assert [finding["ports"] for finding in job["findings"]] == [[{"host": "n2", "port": "mlx5_1:1"}]]
    assert [fault["ranks"] for fault in job["faults"] if fault["cause"] == "port down"] == [[2, 3], [2, 3]]


def test_a_read_counts_from_the_peer(jobs_in, scratch):
    (job,) = jobs_in(write(scratch, healthy_job(HOSTS)))
    assert job["traffic"] == [{"from": HOSTS[one], "to": HOSTS[other],
                               "bytes": bytes_between(one, other) + 4 * bytes_between(other, one)}
                              for one in range(4) for other in range(4) if one != other]


def test_a_job_that_died(jobs_in, scratch):
    records = changed(flapping()[:6], outcome="terminated")
    records[2].update(outcome="running")
    records[2]["faults"][1]["seconds"] = None
    (job,) = jobs_in(write(scratch, records))
    assert job["missing_ranks"] == [{"first": 6, "last": 7}]
    assert [finding["kind"] for finding in job["findings"]] == ["port-down", "missing-ranks", "unfinished"]
    assert [fault["host"] for fault in job["faults"] if fault["seconds"] is None] == ["n2"]
    assert any(flow["to"] == "n10" for flow in job["traffic"])


def test_other_files_are_named_and_skipped(tool, scratch):
    expected = tool(write(scratch, flapping())).stdout
    text = (scratch / "btl-rdma.17.0.json").read_text()
    good = json.loads(text)
    cases = {"empty.json": ("", "empty"), "zeros.json": ("\0" * 99, "empty"), "cut.json": (text[:700], "cut off"),
             "other.json": ('{"rank": 1}', "not a report"), "list.json": ("[1]", "not a report"),
             "deep.json": ("[" * 100_000 + "]" * 100_000, "not a report"), "words.json": ("hello", "not JSON"),
             "newer.json": (json.dumps({**good, "format": 3, "rails": 0}), "format 3"),
             "negative.json": (json.dumps({**good, "rank": -1}), '"rank"'),
             "wide.json": (json.dumps({**good, "rank": 2**32}), '"rank"'),
             "endless.json": (text.replace('"puts": 0', '"puts": 1e999'), "too large"),
             "far.json": (json.dumps({**good, "ended": 1e300}), '"ended"'),
             "typed.json": (json.dumps({**good, "host": 5}), '"host"'),
             "column.json": (text.replace('"bytes_put": [0, 0]', '"bytes_put": [0]'), '"bytes_put"'),
             "copy.json": (text, "same rank"), "btl-rdma.17.0.json.99": (text, "draft"),
             "slurm-1.out": ("", "does not end in")}
    for name, (contents, _) in cases.items():
        (scratch / name).write_text(contents)
    os.mkfifo(scratch / "pipe.json")
    (scratch / "folder.json").mkdir()
    (scratch / "link.json").symlink_to("nowhere")
    reasons = {name: reason for name, (_, reason) in cases.items()}
    reasons |= {"pipe.json": "not a regular file", "folder.json": "directory", "link.json": "No such file"}
    done = tool(scratch)
    assert done.stdout == expected
    lines = done.stderr.splitlines()
    assert len(lines) == len(reasons)
    for name, reason in reasons.items():
        assert any(f"skipped {scratch / name}: " in line and reason in line for line in lines), name
    assert tool(*scratch.glob("btl-rdma.*.json"), scratch / "pipe.json").stdout == expected


@pytest.mark.parametrize("form", [
    lambda record: "\ufeff" + json.dumps(record),
    lambda record: json.dumps(record, indent=2).replace("\n", "\r\n"),
    lambda record: json.dumps(record).replace('"bytes_put": [0, 0]', '"bytes_put": [0, 0e0]'),
    lambda record: json.dumps(record, sort_keys=True, ensure_ascii=False),
    lambda record: json.dumps({**record, "job_size": 8.0, "added_later": [1, [2], {}, 3]})],
    ids=["bom", "crlf", "exponent", "jq", "more"])
def test_files_that_other_programs_wrote_again(tool, scratch, form):
    expected = tool("--json", write(scratch, flapping(["nœud-計", "é", "c", "d"]))).stdout
    for path in scratch.iterdir():
        path.write_bytes(form(json.loads(path.read_text())).encode())
    assert tool("--json", scratch).stdout == expected
    assert {host["host"] for host in json.loads(expected)["jobs"][0]["hosts"]} == {"nœud-計", "é", "c", "d"}


def test_huge_numbers_do_not_wrap_around(tool, jobs_in, scratch):
    records = changed(healthy_job(HOSTS), counters={"puts": 2**64 - 1, "gets": 1e30}, job_size=2**32 - 1)
    (job,) = jobs_in(write(scratch, records))
    assert job["counters"] == {"puts": 2**64 - 1, "gets": 2**64 - 1}
    assert "no report from ranks 4-4294967294" in tool("--html", "-", scratch).stdout


def test_files_may_be_named_in_any_way(tool, scratch):
    files = sorted(write(scratch / "a b", flapping()).iterdir())
    expected = tool(scratch / "a b").stdout
    shutil.copytree(scratch / "a b", scratch / "copy")
    for arguments in files, [f"{scratch}/a b/", scratch / "a b"], [scratch / "copy", scratch / "a b", files[0]]:
        assert tool(*arguments).stdout == expected
    assert tool("/dev/stdin", *files[1:], input=files[0].read_text()).stdout == expected


def test_several_jobs_are_kept_apart(tool, jobs_in, scratch):
    def later(hours, **changes):
        return changed(healthy_job(HOSTS), started=START + 3600 * hours, ended=START + 3600 * hours + 9, **changes)

    write(scratch / "a", later(0) + later(3, job=5, scheduler_job="4712.pbs01"))
    write(scratch / "b", later(1) + later(2, job=5, scheduler_job="4713"))
    both = scratch / "a", scratch / "b"
    assert [(job["job"], job["scheduler_job"], job["ranks"]) for job in jobs_in(*both)] == [
        (17, "4711", 4), (17, "4711", 4), (5, "4713", 4), (5, "4712.pbs01", 4)]
    assert len(jobs_in("--job", "5", *both)) == 2
    assert jobs_in("--job", "4712", *both) == jobs_in("--latest", *both)
    assert tool(*both).stdout.count("Summary of job") == 4
    assert "report of 4 jobs" in tool("--html", "-", *both).stdout
    assert "no job 471, only 4711, 4712.pbs01 and 4713" in tool("--job", "471", *both, status=2).stderr


def test_a_file_left_by_an_earlier_run_does_not_stand_in_for_a_missing_rank(jobs_in, scratch):
    write(scratch, healthy_job(HOSTS, 2))
    write(scratch, changed(healthy_job(HOSTS, 2), started=START + 9000, ended=START + 9100)[:7])
    assert [job["ranks"] for job in jobs_in(scratch)] == [1, 7]


def test_a_wrong_clock_or_a_lost_variable_does_not_split_a_job(jobs_in, scratch):
    records = list(healthy_job(HOSTS))
    records[1].update(started=START + 86400, ended=START + 87000)
    records[2].update(scheduler_job=None)
    assert [job["ranks"] for job in jobs_in(write(scratch, records))] == [4]


def test_mistakes_name_their_cause(tool, scratch):
    first = min(write(scratch / "full", healthy_job(HOSTS)).iterdir())
    (scratch / "empty").mkdir()
    for arguments, cause in [([], "Usage"), (["absent"], '"absent": No such file'), (["empty"], "no reports in empty"),
                             (["--html", first, "full"], "name of the page"),
                             (["--html", "absent/x.html", "full"], "cannot write absent/x.html"),
                             (["--html", "/dev/full", "full"], "No space"),
                             (["--html", "-", "--json", "full"], "cannot both")]:
        assert cause in tool(*arguments, status=2, cwd=scratch).stderr
    assert json.loads(first.read_text())["rank"] == 0
    assert tool("--version").stdout.startswith("btl-rdma-report ")


def test_no_control_character_reaches_the_terminal(tool, scratch):
    name = "n\x1b[2J\x9b\u202e"
    write(scratch, flapping(["a", name, "c"]))
    (scratch / name).write_text("")
    for options in ["--verbose"], ["--json"], ["--html", "-"]:
        done = tool(*options, scratch)
        assert not set("\x1b\x9b\u202e") & set(done.stdout + done.stderr)
    assert r"on n\x1b[2J\xc2\x9b\xe2\x80\xae went down" in tool(scratch).stdout


@in_chromium
@pytest.mark.parametrize("count", [2, 500])
def test_the_page_in_chromium(tool, scratch, count):
    hosts = [MARKUP if number == 1 else f"n{number}" for number in range(count)]
    records = flapping(hosts, 1, peers_of=lambda rank: range(1 - rank % 2, count, 2))
    write(scratch / "files", changed(records, scheduler_job=MARKUP, pml=MARKUP))
    (scratch / "files/<img src=x>").write_text("")
    tool("--html", scratch / "job.html", scratch / "files")
    page = browser.load(scratch / "job.html")
    assert page.console == []
    assert f"Port {PORTS[1]} on {MARKUP} went down 2 times" in page.text
    assert MARKUP in page.texts
    assert not page.tags["img"] and not page.attributes & {"onerror", "src", "href"}
    assert page.classes["heat" if count == 2 else "cells"] == page.classes["time-line"] == 1
    assert page.classes["bars"] == 3 and page.classes["span"] >= 2
    assert (scratch / "job.html").stat().st_size < 2 << 20
    assert page.tags.total() < 20_000
