"""The parts of btl-rdma-accept that need no fabric: hosts, options, stand-ins for names, and jobs that hang."""

import random
import re
import signal
import sys
from pathlib import Path

import pytest

from testbed.marks import needs, places
from testbed.process import wait_until
from testbed.settings import SOURCE

sys.path.append(str(SOURCE / "tools/accept"))
from btl_rdma_accept.anonymous import Anonymiser  # noqa: E402
from btl_rdma_accept.hosts import BadHosts, distinct, parse_hosts, read_host_file  # noqa: E402
from btl_rdma_accept.launcher import Job  # noqa: E402
from btl_rdma_accept.options import parse_options  # noqa: E402

pytestmark = [places("host/4"), needs("tools/btl-rdma-accept")]

# It answers the check of the hosts. Any other job hangs, ignores SIGTERM, and has a rank in a group of its own.
MPIRUN = """#!/bin/bash
if [[ $* == *btl-rdma-info ]]; then
    for rank in 0 1; do
        printf "[1,$rank]<stdout>:host:%s\\n" alpha$rank.lab.example 6.1 8192 \\
            '{"version": "0", "open_mpi": "4", "ready": true, ' '"ports": [], "findings": []}'
    done
    exit
fi
echo "[1,1]<stderr>:btl_rdma: alpha1 (10.9.8.7) waits in $HOME/run" >&2
trap '' TERM
set -m
sleep 300 &
echo $$ $! >>"$(dirname "$0")/pids"
wait
"""


@pytest.mark.parametrize("words, hosts", [
    (["-H", "n1,n2"], "n1 n2"),
    (["-H", "n1", "n2"], "n1 n2"),
    (["--hosts= n1, n2 ,"], "n1 n2"),
    (["--host", "n1:4,n2:4,n1:4,N2"], "n1 n2"),
    (["-H", "n1", "-H", "n2;n3"], "n1 n2 n3"),
    (["-H", "n[08-10,3],gpu7"], "n08 n09 n10 n3 gpu7"),
    (["-H", "r[1-2]n[1-2]-ib:2"], "r1n1-ib r1n2-ib r2n1-ib r2n2-ib"),
    (["-H", "10.0.0.[1-2],a.example."], "10.0.0.1 10.0.0.2 a.example"),
])
def test_hosts_as_people_type_them(words, hosts):
    assert parse_options(words, "0").hosts == hosts.split()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_host_file_as_people_write_it(scratch, encoding):
    text = "# rack 1\r\n\r\n  n1 slots=4 max_slots=8\r\nn2\tslots = 2  # spare\r\nn2\r\nn3:16\r\nn4 8\r\nn[5-6]\r\n"
    (scratch / "hosts").write_bytes(text.encode(encoding))
    assert distinct(read_host_file(scratch / "hosts")) == [f"n{number}" for number in range(1, 7)]


def test_a_bad_line_of_a_host_file_is_named(scratch):
    (scratch / "hosts").write_text("n1\nn2 port=22\n")
    with pytest.raises(BadHosts) as refusal:
        read_host_file(scratch / "hosts")
    assert "line 2: 'port=22'" in str(refusal.value)


def test_a_slurm_allocation_gives_the_hosts(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_NODELIST", "c[001-002],g7")
    assert parse_options([], "0").hosts == ["c001", "c002", "g7"]


def test_any_text_gives_plain_names_or_a_refusal():
    chance, accepted = random.Random(1), 0
    for _ in range(20000):
        try:
            names = parse_hosts("".join(chance.choices("nn112-[],: .$=\n'é", k=chance.randrange(12))))
        except BadHosts:
            continue
        accepted += len(names)
        assert all(re.fullmatch(r"[n12][n12.-]*", name) for name in names)
    assert accepted > 500


@pytest.mark.parametrize("words, reason", [
    ([], "name two or more hosts"),
    (["-H", "n1,N1"], "was given 1"),
    (["--hosts=n1,-n2"], "'-n2' is not a host name"),
    (["-H", "n1,$(n2)"], "is not a host name"),
    (["-H", "n[4-1]"], "no proper range"),
    (["-H", "n[1-4"], "is not a host name"),
    (["-H", "n[1-999999999]"], "more than 10000 hosts"),
    (["n1", "n2"], "hosts follow -H"),
    (["--hostfile", "/nonexistent"], "cannot read the host file"),
    (["-H", "n1,n2", "--duration", "soon"], "is not a time"),
    (["-H", "n1,n2", "--duration", "1m"], "--time-limit of 1200s"),
    (["-H", "n1,n2", "--mca", "btl", "tcp"], "btl cannot be passed on"),
    (["-H", "n1,n2", "--", "-np", "8"], "-np cannot be passed on"),
])
def test_a_wrong_command_line_is_refused(capsys, monkeypatch, words, reason):
    monkeypatch.delenv("SLURM_JOB_NODELIST", raising=False)
    with pytest.raises(SystemExit) as refusal:
        parse_options(words, "0")
    assert refusal.value.code == 2
    assert reason in capsys.readouterr().err


def test_options_are_passed_on_to_mpirun():
    options = parse_options(["--mca", "btl_rdma_pkey", "2", "-H", "a,b", "--", "--bind-to", "none"], "0")
    assert options.mpirun_options == ["--mca", "btl_rdma_pkey", "2", "--bind-to", "none"]


@pytest.mark.parametrize("space", ["", " "], ids=["4.1", "5.0"])
def test_lines_that_mpirun_has_cut_are_joined(space):
    pieces = [(1, '{"a'), (0, "{}\n"), (1, ' b": 1}\n')]
    job = Job([], 0, 0, "".join(f"[1,{rank}]<stdout>:{space}{piece}" for rank, piece in pieces), "")
    assert job.output_by_rank() == {0: "{}\n", 1: '{"a b": 1}\n'}


@pytest.mark.parametrize("text, expected", [
    ("[n1:77] n10 N1 n1.lab.example n1.other.org", "[<host-1>:77] <host-2> <host-1> <host-1> <host-1>"),
    ("prterun-n10-7@1 ompi.n1.1000 n1-ib", "prterun-<host-2>-7@1 ompi.<host-1>.1000 <host-1>-ib"),
    ("n[1:1-10] login.lab.example", "<hosts-1> <host-4>"),
    ("10.1.2.3:99, 10.1.2.4/24, 10.1.2.3. 10.0.0.9", "<address-1>:99, <address-2>/24, <address-1>. <host-3>"),
    ("fe80::2:c9ff:0:1%ib0 fe80:0000:0000:0000:0002:c9ff:0000:0001", "<address-1>%ib0 <address-1>"),
    ("::ffff:10.1.2.3 fd00:1::/64", "<address-1> <address-2>/64"),
    ("0002:c903:0001:2345 0x0002c90300012345 b8:ce:f6:01:02:03 enxb8cef6010203", "<guid-1> <guid-2> <guid-3> <guid-4>"),
    ("LID 17, lid=0x12", "LID <lid-1>, lid=<lid-2>"),
    ("/u/ada/bin /home/bob/x ada@n1 adapter", "<home-1>/bin <home-2>/x <user-1>@<host-1> adapter"),
    ("mlx5_0:1 at 09:41:03, std::bad_alloc, 4.1.4", "mlx5_0:1 at 09:41:03, std::bad_alloc, 4.1.4"),
])
def test_stand_ins(text, expected):
    assert Anonymiser(["n1.lab.example", "n10", "10.0.0.9"], {"ada"}, {"/u/ada"}).text(text) == expected


def test_the_name_of_another_interface_of_a_host_is_left_out():
    assert Anonymiser(["node01"], set(), set()).text("from node01ib0, not node011") == "from <host-2>, not node011"


def test_a_firmware_version_is_no_address():
    assert Anonymiser(["n1"], set(), set()).version("227.0.134.0") == "227.0.134.0"


@pytest.fixture
def start_with_hanging_jobs(host, scratch):
    (scratch / "mpirun").write_text(MPIRUN)
    (scratch / "mpirun").chmod(0o755)
    command = (host.build / "tools/btl-rdma-accept").read_text()
    (scratch / "accept").write_text(re.sub('open_mpi_tools=.*', f'open_mpi_tools=Path("{scratch}"),', command))
    user = host.inside(scratch).with_env(HOME="/u/ada")
    return lambda *options: user.start(sys.executable, "accept", "-H", "alpha[0-1]", *options)


def assert_no_process_is_left(scratch):
    def is_running(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False

    pids = (scratch / "pids").read_text().split()
    assert pids
    wait_until(lambda: not any(map(is_running, pids)), 20, "the end of the jobs")


def test_the_time_limit_holds_when_jobs_hang(start_with_hanging_jobs, scratch):
    result = start_with_hanging_jobs("--time-limit", "12s", "--anonymous").wait()
    assert result.status == 1
    assert result.said(r"links: the job did not finish in \d+ s, .* alpha1 \(10.9.8.7\) waits")
    assert result.said("did not run to their end: the time limit was reached")
    (report,) = scratch.glob("btl-rdma-accept-*.txt")
    assert "<host-2> (<address-1>) waits in <home-1>/run" in report.read_text()
    assert not re.search(r"alpha|lab\.example|10\.9|/u/ada", report.read_text())
    assert_no_process_is_left(scratch)


def test_a_signal_ends_the_jobs_and_leaves_a_report(start_with_hanging_jobs, scratch):
    run = start_with_hanging_jobs("-o", "report")
    wait_until((scratch / "pids").exists, 60, "the second job")
    run.terminate()
    assert run.wait().status == 128 + signal.SIGTERM
    assert re.match("FAILED: .*\n.*interrupted by SIGTERM", (scratch / "report").read_text())
    assert_no_process_is_left(scratch)


def test_a_file_that_cannot_be_written_is_refused_before_any_job(start_with_hanging_jobs, scratch):
    result = start_with_hanging_jobs("-o", "missing/report").wait()
    assert result.status == 2
    assert result.said("cannot write missing/report")
    assert not (scratch / "pids").exists()
