"""Lists and runs the tests of MPICH's suite, which test/conformance/prepare builds. See docs/conformance.md."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch

from testbed.host import Host
from testbed.places import Place
from testbed.process import Hang
from testbed.result import Result
from testbed.settings import BUILDS, SOURCE

SUITE = BUILDS / "mpich"
# A whole run is long, and pytest reports only at its end.
JOB_LOG = SUITE / "jobs.log"
# By PML. The further groups try its matching and its datatypes, which under ob1 are not the plugin's work.
GROUPS: dict[str, tuple[str, ...]] = {"ob1": ("pt2pt", "rma", "threads/pt2pt", "spawn")}
GROUPS["rdma"] = (*GROUPS["ob1"], "comm", "datatype", "coll")

# mpirun also exits with 134 or 139 when a rank crashes. This shell names the signal only if mpirun itself has died.
WATCH_THE_LAUNCHER = ("bash", "-c", '"$@"; exit', "launcher")
LAUNCHER_CRASH = r"^launcher: line 1: +\d+ (Aborted|Segmentation fault)"


@dataclass(frozen=True)
class Stack:
    pml: str
    btl: str
    shares_hosts: bool = False  # neighbouring ranks are on one host, and talk through shared memory


@dataclass(frozen=True)
class MpichTest:
    group: str
    program: str
    ranks: int
    arguments: tuple[str, ...]
    variables: tuple[str, ...]

    @property
    def name(self) -> str:
        return " ".join([f"{self.group}/{self.program}", str(self.ranks), *self.arguments])

    def run(self, host: Host, stack: Stack, seconds: int) -> Result:
        """A job that hangs is ended, and gets the status 124."""
        is_4 = host.place.series == "4"
        btls, mapping = (f"vader,{stack.btl}", "slot") if stack.shares_hosts else (stack.btl, "node")
        options = f"--mca pml {stack.pml} --mca btl self,{btls}"
        options += " --mca mpi_yield_when_idle 1 --mca btl_tcp_if_include eth0"
        options += " --mca osc " + ("pt2pt" if stack.btl == "tcp" and is_4 else "rdma") + ",sm" * stack.shares_hosts
        options += f" --map-by {mapping} --oversubscribe" if is_4 else f" --map-by {mapping}:oversubscribe"
        options += " --mca osc_rdma_max_attach 1024"  # two tests attach 1,000 regions
        slots = max(2, (self.ranks + 1) // 2)
        variables = [word for setting in self.variables for word in ("-x", setting)]
        if self.group == "spawn":
            host = host.for_spawning()
        process = host.inside(SUITE / self.group).within(seconds).start(
            *WATCH_THE_LAUNCHER, "mpirun", "-H", f"n1:{slots},n2:{slots}", *options.split(), *variables,
            "-n", self.ranks, f"./{self.program}", *self.arguments)
        try:
            job = process.wait(show=False)
        except Hang:
            job = Result(124, process.output(), seconds)
        outcome = "ok" if has_no_errors(job) else f"status {job.status}"
        with JOB_LOG.open("a") as log:
            log.write(f"{host.place}; {stack.pml} over {btls}; {self.name}; {outcome}; {job.seconds:.1f} s\n")
        return job


def has_no_errors(job: Result) -> bool:
    return job.ok and job.said("No Errors")


def passed_over_the_plugin(test: MpichTest, job: Result, stack: Stack) -> bool:
    """A job that may lie on one host need not have used the transport."""
    may_be_local = stack.shares_hosts or (test.group == "datatype" and test.ranks == 1)
    return has_no_errors(job) and (may_be_local or job.said("traffic: .*[1-9]"))


def reason_to_repeat(test: MpichTest, place: Place, job: Result) -> str | None:
    """A race in Open MPI 5.0.7 that has failed the job, and in which what is tested has no part."""
    if place.series != "5":
        return None
    if test.group == "spawn" and job.said("pmix_server_dyn") and job.said(LAUNCHER_CRASH):
        return "the launcher crashed"
    # Windows do not pass through the PML. Under ob1 this counts, since a wrong get would look the same.
    if place.own_pml and test.program.startswith("linked_list") and job.said("MPI_ERR_RMA_RANGE"):
        return "an access met an attach in osc/rdma"
    return None


def listed_tests(pml: str) -> Iterator[MpichTest]:
    """Tests that expect an abort, or only set MPICH's own variables, say nothing of a transport."""
    for group in GROUPS[pml]:
        for line in (SUITE / group / "testlist").read_text().splitlines():
            words = shlex.split(line, comments=True)
            if len(words) < 2 or not words[1].isdigit() or any(word.startswith("resultTest=") for word in words):
                continue
            values = {key: [word[4:] for word in words if word.startswith(key)] for key in ("arg=", "env=")}
            variables = tuple(setting for setting in values["env="] if not setting.startswith("MPIR_"))
            # One rank would use no transport, unless it spawns others. Some tests of datatypes hang with two.
            ranks = max(int(words[1]), 1 if group in ("spawn", "datatype") else 2)
            yield MpichTest(group, words[0], ranks, tuple(values["arg="]), variables)


def built_tests(patterns: str, pml: str) -> list[MpichTest]:
    """The tests that compile, and whose GROUP/PROGRAM matches one of the patterns."""
    return [test for test in dict.fromkeys(listed_tests(pml))
            if any(fnmatch(test.name.split()[0], pattern) for pattern in patterns.split())
            and (SUITE / test.group / test.program).exists()]


def exception_for(test: MpichTest, place: Place) -> str | None:
    """Why the test cannot pass over the plugin, if test/conformance/exceptions.txt lists it."""
    text = (SOURCE / "test/conformance/exceptions.txt").read_text()
    for pattern, reason in re.findall(rf"(?m)^{place.series}(?:/{place.pml})? (\S+) (.*)", text):
        if fnmatch(f"{test.name} ", f"{pattern} *"):
            return str(reason)
    return None
