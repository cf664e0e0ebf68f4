"""The cells in which every stack is measured."""

from collections.abc import Iterable
from typing import NamedTuple

SIZES = (0, 4, 24, 100, 256, 1000, 2000)
PAIR_PATTERNS = ("blocking", "nonblocking", "unexpected", "wildcard")
HALO = "halo"
PATTERNS = (*PAIR_PATTERNS, HALO)
LEVELS = ("single", "funneled", "multiple")
UNLOCKED_LEVELS = LEVELS[:2]
NEIGHBOURS = 6
# Blocking messages that are counted besides, with one thread. They are in no mean.
FURTHER_SIZES = (8, 16, 48)


class Cell(NamedTuple):
    level: str
    pattern: str
    size: int

    @property
    def key(self) -> str:
        return f"{self.level}/{self.pattern}-{self.size}"


def cells(levels: Iterable[str] = LEVELS, patterns: tuple[str, ...] = PATTERNS) -> list[Cell]:
    return [Cell(level, pattern, size) for level in levels for pattern in patterns for size in SIZES]


def by_job(levels: Iterable[str]) -> list[list[Cell]]:
    """A job has one thread level, and either one neighbour or six."""
    return [cells([level], patterns) for level in levels for patterns in (PAIR_PATTERNS, (HALO,))]


def neighbours(cell: Cell) -> int:
    return NEIGHBOURS if cell.pattern == HALO else 1
