"""What repeats from run to run: instructions, and on the simulated fabric what the device is asked to do."""

import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness import callgrind, grid
from harness.cost_job import CostJob, JobFailed
from harness.grid import Cell
from harness.jobs import Job
from harness.place import OWN_STACKS, UCX, Place

IDLE_PEERS = 64
IDLE_CALLS = 4096
# The blocking cells that are also reported by library, as exchange-SIZE; that of 8 bytes is plain "exchange".
EXCHANGE_SIZES = (8, 0, 4, 16, 24, 48, 100, 1000)


@dataclass
class Counts:
    is_quick: bool
    instructions: dict[str, callgrind.Profiles] = field(default_factory=dict)  # by stack
    other_threads: dict[str, float] = field(default_factory=dict)  # by stack: the most in a job, for each message
    verbs: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)  # by stack and measure
    failures: dict[str, str] = field(default_factory=dict)


@dataclass
class Count:
    """One job under callgrind. It ends with idle calls."""

    stack: str
    level: str
    neighbours: int
    cells: list[Cell]
    profiles: callgrind.Profiles = field(default_factory=dict)
    other_threads: float = 0
    failure: str = ""

    def take(self, place: Place) -> None:
        with tempfile.TemporaryDirectory(dir=place.out) as name:
            try:
                self._run(place, Path(name))
                self._read(place, Path(name))
            except JobFailed as failure:
                self.failure = str(failure)
        outcome = f"no count; {self.failure}" if self.failure else "counted"
        print(f"  {self.stack}, {self.level}, neighbours: {self.neighbours}; {outcome}", file=sys.stderr)

    def _run(self, place: Place, directory: Path) -> None:
        counter = callgrind.command(directory, "--separate-threads=yes")
        with CostJob(place, place.stacks()[self.stack], self.level, self.neighbours, counter=counter) as job:
            if self.cells:
                job.warm_up(self.cells[0])
            for cell in self.cells:
                job.take(cell, place.rounds(cell))
            job.take(Cell(self.level, "idle", self.neighbours), IDLE_CALLS)

    def _read(self, place: Place, directory: Path) -> None:
        self.profiles = read_job(place, self.stack, self.level, directory)
        dumps = callgrind.named_dumps(directory)
        if messages := sum(count for name, (_, count) in dumps.items() if not name.startswith("idle")):
            self.other_threads = round(callgrind.other_threads(directory) / messages, 1)


def read_job(place: Place, stack: str, group: str, directory: Path) -> callgrind.Profiles:
    """The calling thread's profile of each cell, as GROUP/CELL."""
    dumps = callgrind.named_dumps(directory)
    if place.fabric == "connectx" and stack.startswith(UCX):
        require_rc_mlx5([path for path, _ in dumps.values()], place.other_ucx if stack != UCX else None)
    if place.keeps_dumps:
        kept = place.out / "dumps" / f"{place.fabric}-{place.version}" / stack.replace("/", "-") / group
        for name, (path, _) in dumps.items():
            callgrind.keep_dump(path, kept / name)
        for path in callgrind.other_threads_dumps(directory):
            callgrind.keep_dump(path, kept / f"{max(dumps)}-job-thread{path.name.removeprefix('dump')}")
    return {f"{group}/{name}": profile for name, profile in callgrind.read_profiles(directory).items()}


def require_rc_mlx5(dumps: list[Path], prefix: Path | None) -> None:
    """Over verbs UCX takes half as many instructions again, which would flatter the plugin."""
    texts = [path.read_text() for path in dumps]
    if not any("fn=uct_rc_mlx5" in text for text in texts) or any("fn=uct_rc_verbs" in text for text in texts):
        raise JobFailed("UCX did not use rc_mlx5")
    if prefix and not any(f"ob={prefix}/lib/libucp" in text for text in texts):
        raise JobFailed(f"Open MPI did not load the UCX in {prefix}")


def plan(place: Place) -> list[Count]:
    further = [Cell("single", "blocking", size) for size in grid.FURTHER_SIZES]
    jobs = []
    for cells in grid.by_job(place.levels):
        level, neighbours = cells[0].level, grid.neighbours(cells[0])
        cells += further if (level, neighbours) == ("single", 1) else []
        jobs += [Count(stack, level, neighbours, cells) for stack in place.grid_stacks()]
    if place.quick or place.chosen_stacks or "single" not in place.levels:
        return jobs
    exchanges = [Cell("single", "blocking", size) for size in EXCHANGE_SIZES]
    jobs += [Count(stack, "single", 1, exchanges) for stack in place.stacks() if stack not in place.grid_stacks()]
    # An emulated host has one processor, on which so many ranks take too long to start.
    return jobs + [Count(stack, "single", IDLE_PEERS, []) for stack in OWN_STACKS if place.fabric == "ib"]


def short_names(profiles: callgrind.Profiles) -> callgrind.Profiles:
    names = {"exchange" + f"-{size}" * (size != 8): f"single/blocking-{size}" for size in EXCHANGE_SIZES}
    names |= {f"idle-{peers}": f"single/idle-{peers}" for peers in (1, grid.NEIGHBOURS, IDLE_PEERS)}
    return {name: profiles[key] for name, key in names.items() if key in profiles}


def count_verbs(place: Place, options: str, measure: str, rounds: int) -> dict[str, float]:
    """For each message that rank 0 sends. A shorter job is subtracted, which leaves out the start."""

    def run(count: int) -> dict[str, int]:
        job = Job("counting", place, place.simulator("--counts") + place.mpirun(options), 2)
        job.take(f"latency:8:1:256 {measure}:{count}")
        report = job.end()
        (line,) = re.findall(r"^sim: .* rank 0: .*", report, re.MULTILINE)
        return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", line)}

    short, long = run(rounds), run(2 * rounds)
    messages = rounds * int(measure.split(":")[2])
    names = ("send_requests", "send_doorbells", "receive_requests", "receive_doorbells", "completions")
    return {name: round((long[name] - short[name]) / messages, 3) for name in names}


def counts(place: Place) -> Counts:
    result = Counts(place.quick)
    jobs = plan(place)
    with ThreadPoolExecutor(place.jobs_at_once) as pool:
        list(pool.map(partial(Count.take, place=place), jobs))
    for job in jobs:
        profiles = result.instructions.setdefault(job.stack, {})
        profiles |= short_names(job.profiles) | job.profiles
        result.other_threads[job.stack] = max(job.other_threads, result.other_threads.get(job.stack, 0))
        if job.failure:
            result.failures[job.stack] = job.failure
    if place.fabric == "ib":
        for stack, options in place.grid_stacks().items():
            result.verbs[stack] = {
                "ping-pong": count_verbs(place, options, "latency:8:1", 2048),
                "window of 1,024": count_verbs(place, options, "stream:8:1024", 16),
            }
    return result
