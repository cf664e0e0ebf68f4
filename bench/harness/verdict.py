"""Whether the plugin meets its goals against pml/ucx on the model of ConnectX."""

from typing import Any

from harness import grid
from harness.grid_report import cell_title, keys_of, levels_in
from harness.grid_summary import bus_excesses, instruction_ratios, small_blocking_keys, summarise
from harness.markdown import table
from harness.place import PLUGIN, UCX

MOST_FOR_SMALL_BLOCKING = 1.10
MOST_FOR_THE_MEAN = 1.20

# What was found, and whether it meets the goal. None stands for a goal that was not measured.
Finding = tuple[str, bool] | None


def both_stacks(part: dict[str, Any] | None, figures: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A quick run has too few rounds to be judged."""
    if part is None or part.get("is_quick", True):
        return {}, {}
    return part[figures].get(PLUGIN, {}), part[figures].get(UCX, {})


def small_blocking(ratios: dict[str, float]) -> Finding:
    found = summarise(ratios, small_blocking_keys("single"))
    if found is None:
        return None
    return f"{found.worst:.3f} ({cell_title(found.worst_cell)})", found.worst <= MOST_FOR_SMALL_BLOCKING


def mean(ratios: dict[str, float]) -> Finding:
    found = summarise(ratios, keys_of("single"))
    return (f"{found.mean:.3f}", found.mean <= MOST_FOR_THE_MEAN) if found else None


def idle(ratios: dict[str, float]) -> Finding:
    by_level = {level: ratios[f"{level}/idle-1"] for level in grid.LEVELS if f"{level}/idle-1" in ratios}
    text = ", ".join(f"{ratio:.3f} ({level})" for level, ratio in by_level.items())
    return (text, max(by_level.values()) < 1) if by_level else None


def bus(plugin: dict[str, Any], peer: dict[str, Any]) -> Finding:
    levels = levels_in(plugin.keys() & peer.keys())
    cells = {key for key, _ in bus_excesses(plugin, peer)}
    text = f"{len(cells)} of {len(keys_of(*levels))} cells need more ({', '.join(levels)})"
    return (text, not cells) if levels else None


def verdict_text(parts: dict[str, Any]) -> str:
    ratios = instruction_ratios(*both_stacks(parts.get("counts"), "instructions"))
    findings = {
        f"Blocking messages up to 24 B, one thread: at most {MOST_FOR_SMALL_BLOCKING:.2f} of its instructions": (
            small_blocking(ratios)
        ),
        f"The geometric mean over the grid, one thread: at most {MOST_FOR_THE_MEAN:.2f}": mean(ratios),
        "An idle progress call: below 1": idle(ratios),
        "No cell needs more doorbells, DMA reads or completions": bus(*both_stacks(parts.get("bus"), "counts")),
    }
    rows = [
        [goal, *((found[0], "meets" if found[1] else "MISSES") if found else ("", "not measured"))]
        for goal, found in findings.items()
    ]
    return table([[f"Goal, against {UCX}", "Found", "Verdict"], *rows])
