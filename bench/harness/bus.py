"""What crosses rank 0's bus for each send plus receive, on the model of ConnectX."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from harness import grid
from harness.cost_job import CostJob, JobFailed
from harness.grid import Cell
from harness.place import Place

NAMES = ("doorbells", "mmio_bytes", "dma_reads", "dma_writes", "completions")


@dataclass
class Bus:
    is_quick: bool
    counts: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)  # by stack and cell
    failures: dict[str, str] = field(default_factory=dict)


def bus(place: Place) -> Bus:
    result = Bus(place.quick, {stack: {} for stack in place.grid_stacks()})

    def count(stack: str, cells: list[Cell]) -> None:
        options, level, neighbours = place.stacks()[stack], cells[0].level, grid.neighbours(cells[0])
        try:
            with CostJob(place, options, level, neighbours, simulator_options=["--exact-bus"]) as job:
                job.warm_up(cells[0])
                taken = {cell.key: job.take(cell, place.rounds(cell)) for cell in cells}
        except JobFailed as failure:
            result.failures[stack] = str(failure)
            return print(f"  {stack}, {level}: no bus counts; {failure}", file=sys.stderr)
        for key, figures in taken.items():
            result.counts[stack][key] = {name: round(figures[name], 3) for name in NAMES}

    with ThreadPoolExecutor(place.jobs_at_once) as pool:
        jobs = [pool.submit(count, stack, cells) for cells in grid.by_job(place.levels) for stack in result.counts]
    for job in jobs:
        job.result()
    return result
