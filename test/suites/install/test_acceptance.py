"""btl-rdma-accept, as installed. The tests of the Debian package need the suite "packages" to have run before."""

import os
import re
from dataclasses import replace

import pytest

from testbed.manual import manual_commands
from testbed.marks import emulated, full_only, needs, on, places
from testbed.settings import BUILDS, FULL
from testbed.source_builds import make_in_build

pytestmark = [places("connectx/4", full="connectx/5 bed/4 bed/5"), needs("tool-programs")]

PLUGIN_STEPS = [f"{test}, pml {pml}" for test in ("messages", "windows", "recovery", "speed")
                for pml in ("rdma", "ob1")]
# Each test then has just one round, so that the fabric's count of payloads picks the step.
ONE_ROUND = "0.000001"
on_the_model = on("connectx")


class Run:
    def __init__(self, host, command, *options, hosts="n1,n2"):
        path = host.new_directory() / "report.txt"
        self.result = host.run(command, "-H", hosts, "-o", path, *options)
        self.report = path.read_text()
        print(self.report)
        self.verdict = self.report.partition("\n\n")[0]
        self.steps = dict(re.findall(r"^([\w, ]+): (passed|FAILED|not run|not measured)\b", self.report, re.MULTILINE))

    def assert_passed(self, ucx):
        assert self.result.status == 0
        assert self.verdict.startswith("PASSED: ")
        assert self.steps.pop("speed, UCX") in ucx
        assert self.steps == dict.fromkeys(["hosts", "links", *PLUGIN_STEPS], "passed")
        assert len(re.findall(r"- [1-9]\d* breaks, [1-9]\d* recoveries", self.report)) == 2
        assert self.has_speed_of("pml rdma") and self.has_speed_of("pml ob1")

    def has_speed_of(self, stack):
        return bool(re.search(rf"^  {stack} +[\d.,]+ us +[\d.,]+ MB/s +[\d,]+ /s$", self.report, re.MULTILINE))


@pytest.fixture(scope="module")
def command(host):
    """Installed under DESTDIR, so it must find its parts from its own place."""
    root = host.new_directory()
    make_in_build(host, "install", f"DESTDIR={root}")
    (path,) = root.rglob("btl-rdma-accept")
    return path


def without_the_build(host):
    return host.wrapped_in("env", "--unset=OMPI_MCA_mca_base_component_path", "PATH=/usr/bin:/bin")


@pytest.fixture
def user(host):
    return without_the_build(host)


def package_of(place):
    packages = list((BUILDS / "packages" / place.build).glob("debian/btl-rdma_*.deb"))
    assert packages, f'run "test/run --full packages host/{place.build}" first'
    return packages[0]


@on_the_model
def test_it_passes_and_measures_ucx(user, command):
    run = Run(user.with_fabric("--rails=2"), command, "--duration", "0.2s", "--anonymous")
    run.assert_passed(ucx=["passed"])
    assert run.has_speed_of("UCX")
    assert len(re.findall(r"by port: simib0:1 [1-9].*; simib1:1 [\d.]*[1-9]", run.report)) == 2
    assert f"{command.parents[1]}/libexec/btl-rdma/btl-rdma-workload" in run.report
    assert "HOSTS: <host-1>, <host-2>" in run.report
    assert not re.search(r"\bn[12]\b|198\.18\.|fe80:", run.report)


# The payloads' sizes are those of tools/accept/workload. In one round between two hosts, each occurs
# twice with each PML, or four times in a window.
CORRUPTIONS = [
    ("windows, pml ob1", "a put", 70001, 5),
    *([("messages, pml rdma", "a message", 4000, 1),
       ("messages, pml ob1", "a message", 600, 3),
       ("messages, pml rdma", "a message", 300000, 2),
       ("messages, pml ob1", "a message", 300000, 3),
       ("windows, pml rdma", "a get", 200000, 3),
       ("recovery, pml rdma", "a message", 280000, 9)] if FULL else []),
]


@on_the_model
@pytest.mark.parametrize("step, kind, size, number", CORRUPTIONS)
def test_one_wrong_byte_fails_it_and_is_named(user, command, step, kind, size, number):
    # A message that is copied travels with headers.
    largest = size + 100 if size < 5000 else size
    run = Run(user.with_fabric(f"--corrupt={number}", f"--corrupt-sizes={size}-{largest}"), command,
              "--duration", ONE_ROUND)
    assert run.result.status == 1
    assert [name for name, outcome in run.steps.items() if outcome != "passed"] == [step]
    cause = rf"^  {step}: a wrong byte in {kind} from (n1 to n2|n2 to n1): size {size}, offset (\d+)$"
    assert run.result.said_once(cause)
    assert abs(int(re.search(cause, run.verdict, re.MULTILINE)[2]) - size // 2) <= largest - size


@on_the_model
def test_a_host_with_no_working_port_is_named(user, command):
    run = Run(user.with_fabric("--down=n2:simib0:1"), command)
    assert run.result.status == 1
    assert re.search(r"hosts: n2: error: .*simib0:1", run.verdict)
    assert "n1:" not in run.verdict
    assert run.steps == {"hosts": "FAILED"}


@full_only
@on_the_model
def test_a_wrong_byte_in_the_check_of_links_names_the_ports(user, command):
    run = Run(user.with_fabric("--corrupt=1", "--corrupt-sizes=131072"), command, "--duration", ONE_ROUND)
    assert run.result.status == 1
    assert re.search(r"links: .*n1 simib0:1 to n2 simib0:1.*wrong", run.verdict)


@full_only
@on_the_model
@pytest.mark.parametrize("typed", manual_commands("^btl-rdma-accept"))
def test_a_command_of_the_manual(user, command, scratch, typed):
    result = user.inside(scratch).run("bash", "-c", f"PATH={command.parent}:$PATH; {typed}")
    assert result.ok
    (report,) = scratch.glob("btl-rdma-accept-*.txt")
    assert report.read_text().startswith("PASSED: ")


@full_only
@on_the_model
def test_each_of_eight_rails_is_tested_under_the_usual_locked_memory_limit(user, command):
    run = Run(user.on_profile("fat-node").with_fabric("--hosts=3").with_memlock(8192), command, "--duration", "0.2",
              hosts="n[1-3]")
    assert [run.steps[name] for name in PLUGIN_STEPS] == ["passed"] * len(PLUGIN_STEPS)
    shares = re.findall(r"simib\d:1\s+([\d.,]+)\s+MB", run.report)
    assert len(shares) == 16
    assert "0.0" not in shares


@full_only
@on_the_model
def test_the_unpacked_package_passes_for_an_ordinary_user(host, place, scratch):
    host.on_profile(None).must("dpkg-deb", "--extract", package_of(place), scratch)
    scratch.chmod(0o755)
    # The one capability lets the user read a simulated fabric that was built in a private directory.
    demote = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--securebits=+no_setuid_fixup",
              "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search") if os.geteuid() == 0 else ()
    nobody = replace(host, wrapper=demote).with_env(HOME="/nonexistent")
    run = Run(without_the_build(nobody), scratch / "usr/bin/btl-rdma-accept", "--duration", "1")
    run.assert_passed(ucx=["passed"])
    assert run.has_speed_of("UCX")
    assert "run as: an ordinary user" in run.report


@emulated
def test_the_installed_package_passes_for_an_ordinary_user(host, network, place):
    try:
        network.on_both(f"dpkg --no-triggers -i '{package_of(place)}'")
        run = Run(host.as_installed().with_memlock(8192), "btl-rdma-accept")
    finally:
        network.on_both("dpkg --no-triggers -r btl-rdma")
    run.assert_passed(ucx=["passed", "not measured"])
    assert run.result.seconds < 600
    assert "run as: an ordinary user" in run.report
    assert "locked memory 8192 KiB" in run.report
    assert "/usr/libexec/btl-rdma/btl-rdma-workload" in run.report
    assert ("UCX does not support iWARP" in run.report) == (place.fabric == "siw")
