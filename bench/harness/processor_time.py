"""Rank 0's processor time inside the MPI calls of each cell. The stacks run natively, and take turns."""

import sys
from contextlib import ExitStack
from dataclasses import dataclass, field

from harness import grid
from harness.cost_job import CostJob, JobFailed
from harness.grid import Cell
from harness.place import Place
from harness.samples import LEAST_PAIRS, Round


@dataclass
class ProcessorTime:
    is_quick: bool
    passes: dict[str, list[Round]] = field(default_factory=dict)  # by cell; a pass gives each stack one turn
    failures: dict[str, str] = field(default_factory=dict)


def time_cells(place: Place, cells: list[Cell]) -> dict[str, list[Round]]:
    """Each pass goes over all cells, so that a busy moment spoils one sample of many cells and not the reverse."""
    level, neighbours = cells[0].level, grid.neighbours(cells[0])
    passes: dict[str, list[Round]] = {cell.key: [] for cell in cells}
    with ExitStack() as running:
        jobs = []
        for stack, options in place.grid_stacks().items():
            job = running.enter_context(CostJob(place, options, level, neighbours, is_timed=True))
            job.warm_up(cells[0])
            jobs.append((stack, job))
        for _ in range(5 if place.quick else LEAST_PAIRS):
            for cell in cells:
                rounds = place.rounds(cell) // 8
                passes[cell.key].append({stack: job.take(cell, rounds)["nanoseconds"] / 1e9 for stack, job in jobs})
            jobs = jobs[1:] + jobs[:1]
    return passes


def processor_time(place: Place) -> ProcessorTime:
    result = ProcessorTime(place.quick)
    for cells in grid.by_job(place.levels):
        name = f"{cells[0].level}, neighbours: {grid.neighbours(cells[0])}"
        try:
            result.passes |= time_cells(place, cells)
        except JobFailed as failure:
            result.failures[name] = str(failure)
        print(f"  {name}; {result.failures.get(name, 'timed')}", file=sys.stderr)
    return result
