"""Times taken in alternation, and the ratios between them."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from harness.place import PLUGIN

LEAST_PAIRS = 15
MOST_PAIRS = 90
PRECISION = 1.15

# One time in seconds for each stack that took part.
Round = dict[str, float]


@dataclass(frozen=True)
class Ratio:
    """A peer's time over the plugin's: the geometric mean over pairs, and its 95% interval."""

    peer: str
    mean: float
    low: float
    high: float
    pairs: int

    @property
    def is_precise(self) -> bool:
        return self.pairs >= LEAST_PAIRS and self.high <= self.mean * PRECISION


def student_t(freedom: int) -> float:
    """The 97.5% point, within 0.01 from four degrees of freedom."""
    return 1.96 + 2.373 / freedom + 2.823 / freedom**2 + 3.0 / freedom**3


def interval(logs: list[float]) -> tuple[float, float, float]:
    """The geometric mean of ratios whose logarithms these are, and the ends of its 95% interval."""
    mean = statistics.fmean(logs)
    margin = student_t(len(logs) - 1) * statistics.stdev(logs) / math.sqrt(len(logs))
    return math.exp(mean), math.exp(mean - margin), math.exp(mean + margin)


def ratios(rounds: list[Round]) -> list[Ratio]:
    """The best peer's comes first."""
    found = []
    for peer in {name for times in rounds for name in times} - {PLUGIN}:
        logs = [math.log(times[peer] / times[PLUGIN]) for times in rounds if peer in times]
        if len(logs) < 2:
            continue
        found.append(Ratio(peer, *interval(logs), len(logs)))
    return sorted(found, key=lambda ratio: ratio.mean)


def alternate(stacks: list[str], take: Callable[[str], float | None], quick: bool) -> list[Round]:
    """Times all stacks in rotating order; then the plugin and its best peer, until their ratio is precise."""
    rounds: list[Round] = []
    while len(rounds) < (5 if quick else MOST_PAIRS):
        if len(rounds) >= LEAST_PAIRS:
            best = ratios(rounds)[:1]
            if not best or best[0].is_precise:
                break
            stacks = [PLUGIN, best[0].peer]
        turn = len(rounds) % len(stacks)
        times = {stack: take(stack) for stack in stacks[turn:] + stacks[:turn]}
        if times[PLUGIN] is None:
            raise SystemExit("the plugin's job failed")
        rounds.append({stack: time for stack, time in times.items() if time is not None})
    return rounds
