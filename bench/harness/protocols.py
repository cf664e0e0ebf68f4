"""Counts beyond the grid, with one thread: a rendezvous, a receive beside a backlog, and shared memory."""

import sys
import tempfile
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import callgrind
from harness.cost_job import CostJob, JobFailed
from harness.counts import read_job
from harness.grid import PAIR_PATTERNS, Cell
from harness.grid_report import cell_title, failures_text
from harness.markdown import table
from harness.place import OB1, PML, Place

RENDEZVOUS = Cell("single", "rendezvous", 1024)  # in KiB
RENDEZVOUS_TITLES = {
    "total": "Instructions",
    "calling_thread": "In the calling thread",
    "other_threads": "In other threads",
    "tests": "Calls that complete it",
    "requests": "Messages on the wire",
    "completions": "Completions",
}
BACKLOG = 10_000
BACKLOGS = {
    "posted_distinct": "Posted, a tag each",
    "posted_alike": "Posted, one tag",
    "unexpected_distinct": "Unexpected, a tag each",
    "unexpected_alike": "Unexpected, one tag",
}
# A larger blocking send through shared memory waits for the receiver, which sleeps here.
LOCAL_CELLS = [Cell("single", pattern, size) for pattern in PAIR_PATTERNS for size in (0, 24, 100)]
LOCAL_CELLS += [Cell("single", "nonblocking", size) for size in (256, 1000, 2000)]

Figures = dict[str, float]


@dataclass
class ByStack:
    is_quick: bool
    figures: dict[str, Figures] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def for_each_stack(place: Place, stacks: Collection[str], count: Callable[[Place, str, Path], Figures]) -> ByStack:
    result = ByStack(place.quick, {stack: {} for stack in stacks})

    def take(stack: str) -> None:
        with tempfile.TemporaryDirectory(dir=place.out) as name:
            try:
                result.figures[stack] = count(place, stack, Path(name))
            except JobFailed as failure:
                result.failures[stack] = str(failure)
        print(f"  {stack}; {result.failures.get(stack, 'counted')}", file=sys.stderr)

    with ThreadPoolExecutor(place.jobs_at_once) as pool:
        list(pool.map(take, stacks))
    return result


def counted_job(place: Place, stack: str, directory: Path) -> CostJob:
    # Valgrind must see Open MPI patch munmap, or the memory hooks fail and no registration is cached.
    counter = callgrind.command(directory, "--separate-threads=yes", "--smc-check=all")
    return CostJob(place, place.stacks()[stack], "single", 1, counter=counter)


def count_rendezvous(place: Place, stack: str, directory: Path) -> Figures:
    """Rank 0 sends one message and receives one, which together cost what one does at its two ends."""
    rounds = place.rounds(RENDEZVOUS)
    with counted_job(place, stack, directory) as job:
        taken = job.take(RENDEZVOUS, rounds)
    if taken["registrations"]:
        raise JobFailed("the buffers were registered again, and so were not known")
    own = read_job(place, stack, "single", directory)[RENDEZVOUS.key]["total"]
    # Callgrind gives these for the whole job only, so the warm-up's rounds share in them.
    others = round(callgrind.other_threads(directory) / (rounds + rounds // 8), 1)
    figures = {"total": round(own + others, 1), "calling_thread": own, "other_threads": others}
    return figures | {name: round(taken[name], 3) for name in RENDEZVOUS_TITLES if name in taken}


def count_backlogs(place: Place, stack: str, directory: Path) -> Figures:
    """The cells with no backlog come first, while the stack's tables are still small."""
    cells = [Cell("single", kind, others) for others in (0, BACKLOG) for kind in BACKLOGS]
    with counted_job(place, stack, directory) as job:
        for cell in [cells[0], *cells]:  # the first is thrown away
            job.take(cell, place.rounds(cell))
    profiles = read_job(place, stack, "single", directory)
    return {cell.key: profiles[cell.key]["total"] for cell in cells}


def count_local(place: Place, stack: str, directory: Path) -> Figures:
    counter = callgrind.command(directory, "--separate-threads=yes")
    with CostJob(place, place.local_stacks()[stack], "single", 1, counter=counter, is_local=True) as job:
        for cell in [LOCAL_CELLS[-1], LOCAL_CELLS[0], *LOCAL_CELLS]:  # the first two are thrown away
            job.take(cell, place.rounds(cell))
    profiles = read_job(place, stack, "local", directory)
    return {cell.key: profiles[cell._replace(level="local").key]["total"] for cell in LOCAL_CELLS}


def rendezvous(place: Place) -> ByStack:
    return for_each_stack(place, place.grid_stacks(), count_rendezvous)


def backlog(place: Place) -> ByStack:
    return for_each_stack(place, place.grid_stacks(), count_backlogs)


def local_counts(place: Place) -> ByStack:
    return for_each_stack(place, place.local_stacks(), count_local)


def none_and_many(figures: Figures, kind: str) -> tuple[float, float]:
    return figures[Cell("single", kind, 0).key], figures[Cell("single", kind, BACKLOG).key]


def backlog_ratios(figures: Figures) -> Figures:
    pairs = {kind: none_and_many(figures, kind) for kind in BACKLOGS if figures}
    return {kind: many / none for kind, (none, many) in pairs.items()}


def rendezvous_text(result: dict[str, Any]) -> str:
    rows = [["A rendezvous of 1 MiB, sender plus receiver", *RENDEZVOUS_TITLES.values()]]
    for stack, figures in result["figures"].items():
        rows += [[stack, *(f"{figures[name]:,g}" for name in RENDEZVOUS_TITLES)]] if figures else []
    return table(rows) + failures_text(result["failures"])


def backlog_text(result: dict[str, Any]) -> str:
    stacks = {stack: figures for stack, figures in result["figures"].items() if figures}
    rows = [[f"Instructions of a receive, with {BACKLOG:,} others over none", *stacks]]
    for kind, title in BACKLOGS.items():
        pairs = [none_and_many(figures, kind) for figures in stacks.values()]
        rows.append([title, *(f"{many:,.0f} / {none:,.0f} = {many / none:.2f}" for none, many in pairs)])
    return table(rows) + failures_text(result["failures"])


def local_counts_text(result: dict[str, Any]) -> str:
    own, peer = result["figures"][PML], result["figures"][OB1]
    rows = [["Within one host", f"Instructions of a send plus a receive, {PML} over {OB1}"]]
    for key in (key for key in own if key in peer):
        rows.append([cell_title(key), f"{own[key]:,.0f} / {peer[key]:,.0f} = {own[key] / peer[key]:.2f}"])
    return table(rows) + failures_text(result["failures"])
