"""What the grid's figures come to. Each ratio is the plugin's cost over a peer's, so below 1 favours the plugin."""

import math
import statistics
from dataclasses import dataclass

from harness import grid
from harness.callgrind import Profiles
from harness.place import BTL
from harness.samples import Round, interval

SMALL_SIZES = [size for size in sorted(grid.SIZES + grid.FURTHER_SIZES) if size <= 24]
# On hardware each of these is a trip over the bus that a message waits for, or that a processor must answer.
DECISIVE_BUS_COUNTS = ("doorbells", "dma_reads", "completions")


@dataclass(frozen=True)
class Summary:
    mean: float
    worst: float
    worst_cell: str


def instruction_ratios(plugin: Profiles, peer: Profiles) -> dict[str, float]:
    return {key: plugin[key]["total"] / peer[key]["total"] for key in plugin if key in peer}


def summarise(ratios: dict[str, float], keys: list[str]) -> Summary | None:
    """Nothing unless every cell is there, since a mean of the others could hide a bad one."""
    if not keys or any(key not in ratios for key in keys):
        return None
    worst = max(keys, key=ratios.__getitem__)
    return Summary(statistics.geometric_mean(ratios[key] for key in keys), ratios[worst], worst)


def small_blocking_keys(level: str) -> list[str]:
    sizes = [size for size in SMALL_SIZES if level == "single" or size in grid.SIZES]
    return [grid.Cell(level, "blocking", size).key for size in sizes]


def bus_excesses(plugin: Profiles, peer: Profiles) -> list[tuple[str, str]]:
    """Each cell and count in which the plugin needs more."""
    shared = [cell.key for cell in grid.cells() if cell.key in plugin and cell.key in peer]
    return [(key, name) for key in shared for name in DECISIVE_BUS_COUNTS if plugin[key][name] > peer[key][name]]


def time_ratio(cells: list[list[Round]], peer: str, own: str = BTL) -> tuple[float, float, float] | None:
    """The geometric mean over these cells, and its 95% interval.

    A pass over them is one sample, because cells that are timed together share their noise. With the clock's own
    time subtracted, a turn can come to no time at all, and is then left out.
    """
    samples = []
    for one_pass in zip(*cells):
        pairs = [(times.get(own, 0), times.get(peer, 0)) for times in one_pass]
        if logs := [math.log(ours / theirs) for ours, theirs in pairs if ours > 0 and theirs > 0]:
            samples.append(statistics.fmean(logs))
    return interval(samples) if len(samples) > 1 else None
