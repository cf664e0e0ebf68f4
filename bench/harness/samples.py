"""Times taken in alternation, and the ratios between them."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from harness.place import BTL, OWN_STACKS

LEAST_PAIRS = 15
MOST_PAIRS = 90
PRECISION = 1.15

# One time in seconds for each stack that took part.
Round = dict[str, float]


class OwnJobFailed(SystemExit):
    """Ends the run, unless a part catches it."""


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


def own_stacks_in(rounds: list[Round]) -> list[str]:
    return [own for own in OWN_STACKS if any(own in times for times in rounds)]


def ratios(rounds: list[Round], own: str = BTL) -> list[Ratio]:
    """Against each peer, and the best one's comes first."""
    found = []
    for peer in {name for times in rounds for name in times} - set(OWN_STACKS):
        logs = [math.log(times[peer] / times[own]) for times in rounds if peer in times and own in times]
        if len(logs) < 2:
            continue
        found.append(Ratio(peer, *interval(logs), len(logs)))
    return sorted(found, key=lambda ratio: ratio.mean)


def undecided(rounds: list[Round]) -> list[str]:
    """The plugin's stacks whose ratio to the best peer is not yet precise, and that peer."""
    best = [(own, ratio) for own in own_stacks_in(rounds) for ratio in ratios(rounds, own)[:1]]
    return list(dict.fromkeys(name for own, ratio in best if not ratio.is_precise for name in (own, ratio.peer)))


def alternate(
    stacks: list[str], take: Callable[[str], float | None], quick: bool, least: int = LEAST_PAIRS
) -> list[Round]:
    """Times all stacks in rotating order; then the plugin's and their best peer, until each ratio is precise."""
    rounds: list[Round] = []
    while len(rounds) < (5 if quick else MOST_PAIRS):
        if len(rounds) >= least and not (stacks := undecided(rounds)):
            break
        turn = len(rounds) % len(stacks)
        times = {stack: take(stack) for stack in stacks[turn:] + stacks[:turn]}
        for own in OWN_STACKS:
            if own in times and times[own] is None:
                raise OwnJobFailed(f"the job of {own} failed")
        rounds.append({stack: time for stack, time in times.items() if time is not None})
    return rounds
