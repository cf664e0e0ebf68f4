"""Runs programs and MPI jobs in a place."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from testbed.machines import Machine
from testbed.places import Place
from testbed.process import Process
from testbed.result import Result
from testbed.settings import BUILDS, CONDA, DEBIAN_13, FULL, SOURCE

Word = str | int | Path


@dataclass(frozen=True, repr=False)
class Host:
    """The first host of a place. It never changes: the methods that vary it return a copy."""

    place: Place
    machine: Machine
    build: Path
    environment: Mapping[str, Word | None] = field(default_factory=dict)  # None unsets a variable
    profile: str | None = None  # of the simulated fabric, which is set up anew around each command
    fabric_options: tuple[str, ...] = ()
    wrapper: tuple[Word, ...] = ()
    inner_wrapper: tuple[Word, ...] = ()  # within the simulated fabric
    rank_wrapper: tuple[Word, ...] = ()
    launcher: Word = "mpirun"
    directory: Path = SOURCE
    seconds: int = 3600 if FULL else 400

    def __repr__(self) -> str:
        return f"<{self.place}>"

    @property
    def cases_program(self) -> Path:
        return self.build / "test/mpi/cases"

    @property
    def plugin(self) -> Path:
        return self.build / "components/mca_btl_rdma.so"

    def with_env(self, **variables: Word | None) -> "Host":
        return replace(self, environment={**self.environment, **variables})

    def with_components(self, *directories: Path) -> "Host":
        return self.with_env(OMPI_MCA_mca_base_component_path=":".join([*map(str, directories), "SYS_DEFAULT"]))

    def for_spawning(self) -> "Host":
        """With epoll, the launcher of Open MPI 4.1 can leave a spawned process unanswered. See docs/status.md."""
        if self.place.series != "4":
            return self
        return self.with_env(EVENT_NOEPOLL=1, OMPI_MCA_orte_launch_agent="env EVENT_NOEPOLL=1 orted")

    def as_installed(self) -> "Host":
        """Neither the plugin nor the tools of the build are on any path."""
        return self.with_env(OMPI_MCA_mca_base_component_path=None, PMIX_MCA_mca_base_component_path=None,
                             PATH="/run/bin:/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin")

    def with_fabric(self, *options: str) -> "Host":
        """Adds options of test/sim/run. They have no effect on the emulated hosts."""
        return replace(self, fabric_options=(*self.fabric_options, *options))

    def on_profile(self, profile: str | None) -> "Host":
        """With None, commands see no simulated fabric."""
        return replace(self, profile=profile)

    def with_counts(self) -> "Host":
        """After each command, the simulated fabric prints what `Result.counts` reads."""
        return self.wrapped_in("bash", "-c", '"$@"; status=$?; fabric-counts; exit $status', "counted")

    def wrapped_in(self, *words: Word) -> "Host":
        return replace(self, inner_wrapper=(*self.inner_wrapper, *words))

    def as_each_rank(self, script: str) -> "Host":
        """Each rank runs the shell script before its program."""
        return replace(self, rank_wrapper=("bash", "-c", f'{script}; exec "$@"', "rank"))

    def on_sockets(self, *sockets: int) -> "Host":
        """Binds each rank to its socket of a simulated host, which has one processor on each."""
        return self.as_each_rank(f"sockets=({' '.join(map(str, sockets))});"
                                 " taskset -pc ${sockets[OMPI_COMM_WORLD_RANK]} $$ >/dev/null")

    def inside(self, directory: Path) -> "Host":
        return replace(self, directory=directory)

    def within(self, seconds: int) -> "Host":
        return replace(self, seconds=seconds)

    def with_memlock(self, kib: int) -> "Host":
        """Jobs have this locked-memory limit. Root has none, so on the emulated hosts they run as an ordinary user."""
        if self.place.emulated:
            return replace(self, wrapper=(SOURCE / "test/vm/as-nobody", kib))
        demote = ("setpriv", "--bounding-set=-ipc_lock") if os.geteuid() == 0 else ()
        return replace(self.with_fabric("--memlock-rlimit"), wrapper=("prlimit", f"--memlock={kib << 10}", *demote))

    def new_directory(self) -> Path:
        """An empty directory, which pytest and every user of every host can write."""
        path = Path(tempfile.mkdtemp(dir=self.machine.directory))
        path.chmod(0o777)
        return path

    def start(self, *command: Word) -> Process:
        unset = [f"--unset={name}" for name, value in self.environment.items() if value is None]
        settings = [f"{name}={value}" for name, value in self.environment.items() if value is not None]
        fabric: list[Word] = [SOURCE / "test/sim/run", *self.fabric_options, self.profile] if self.profile else []
        words = ["env", f"--chdir={self.directory}", *unset, *settings, *self.wrapper, *fabric,
                 *self.inner_wrapper, *command]
        process = self.machine.start([str(word) for word in words], self.seconds)
        process.title = " ".join(map(str, [*fabric, *command]))
        return process

    def run(self, *command: Word) -> Result:
        return self.start(*command).wait()

    def must(self, *command: Word) -> str:
        """Runs a command that prepares a test, and returns what it printed."""
        process = self.start(*command)
        result = process.wait(show=False)
        if not result.ok:
            raise RuntimeError(f"{process.title}\n{result.excerpt()}")
        return result.output

    def start_mpirun(self, *command: Word, ranks: int = 2, hosts: int = 2, **parameters: Word | None) -> Process:
        """The ranks are dealt to the hosts in turn. Keywords are MCA parameters, and None leaves out a default."""
        defaults: dict[str, Word | None] = {"pml": self.place.pml, "btl": "self,rdma"}
        options: list[Word] = ["-n", ranks, "--bind-to", "none"]
        if self.place.fabric == "host":
            options += ["-H", f"localhost:{ranks}"]
            defaults["btl_tcp_if_include"] = "lo"
        else:
            slots = ",".join(f"n{number + 1}:{-(-ranks // hosts)}" for number in range(hosts))
            options += ["-H", slots, "--map-by", "node"]
        if not self.place.emulated or ranks > 2:
            defaults["mpi_yield_when_idle"] = 1
        for name, value in (defaults | parameters).items():
            options += [] if value is None else ["--mca", name, value]
        # Open MPI itself leaks.
        return self.with_env(ASAN_OPTIONS="detect_leaks=0").start(self.launcher, *options, *self.rank_wrapper, *command)

    def mpirun(self, *command: Word, **settings: Any) -> Result:
        return self.start_mpirun(*command, **settings).wait()

    def start_cases(self, *arguments: Word, **settings: Any) -> Process:
        """Starts a job of test/mpi/cases, whose arguments are options and patterns for the names of cases."""
        options = ["--full", "--limit", "900"] if FULL else []
        return self.start_mpirun(self.cases_program, "--signals", self.new_directory(), *options, *arguments,
                                 **settings)

    def run_cases(self, *arguments: Word, **settings: Any) -> Result:
        return self.start_cases(*arguments, **settings).wait()

    def list_cases(self, *patterns: str, program: Path | None = None) -> list[str]:
        return self.on_profile(None).must(program or self.cases_program, "--list", *patterns).split()


def first_host(place: Place, machine: Machine, given_build: Path | None) -> Host:
    build = given_build or BUILDS / place.build
    host = Host(place, machine, build, profile=place.profile)
    host = host.with_components(build / "components").with_env(
        BTL_RDMA_BUILDS=BUILDS,
        BTL_RDMA_BUILD=build,
        BTL_RDMA_SIM_BUILD=given_build or BUILDS / place.simulator_build,
        OMPI_ALLOW_RUN_AS_ROOT=1,
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1,
        HWLOC_PLUGINS_PATH="/nonexistent",
        UBSAN_OPTIONS="print_stacktrace=1",
    )
    # Open MPI 5.0 would hand its path of components on to PMIx, which then misses its own.
    root = DEBIAN_13 if place.system == "5" else Path("/")
    for own in root.glob("usr/lib/*/pmix2/lib/pmix"):
        host = host.with_env(PMIX_MCA_mca_base_component_path="/" / own.relative_to(root))
    if place.build == "conda":
        host = host.with_env(PMIX_MCA_mca_base_component_path=CONDA / "lib/pmix")
        host = replace(host, launcher=CONDA / "bin/mpirun")
    if place.fabric.endswith("-verbs"):
        host = host.with_env(OMPI_MCA_btl_rdma_direct=0)
    return host.with_env(OMPI_MCA_btl_rdma_cpc_include=place.connector) if place.connector else host
