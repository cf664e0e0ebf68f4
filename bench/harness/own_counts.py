"""The plugin's own counts, which test_instruction_counts.py holds. No other project's code changes them."""

from typing import Any

from harness import bus, grid
from harness.grid_report import BUS_TITLES, levels_in
from harness.markdown import table
from harness.place import BTL, PML

# The provider is in, since the plugin chooses whether to post through it.
OWN_LIBRARIES = ("mca_pml_rdma", "mca_btl_rdma", "libmlx5")
PATTERN_GROUPS = {"pair": grid.PAIR_PATTERNS, "halo": (grid.HALO,)}
COLUMNS = [*(f"{size} B" for size in grid.SIZES), "idle"]

# For each row's name, a figure for each column. Those of the bus have none for an idle call.
Rows = dict[str, list[float]]


def worst_by_size(figures: dict[str, float], levels: list[str], patterns: tuple[str, ...]) -> list[float]:
    cells = grid.cells(levels, patterns)
    return [max(figures[cell.key] for cell in cells if cell.size == size) for size in grid.SIZES]


def instruction_rows(profiles: dict[str, dict[str, float]]) -> Rows:
    own: dict[str, float] = {
        key: round(sum(costs.get(library, 0) for library in OWN_LIBRARIES)) for key, costs in profiles.items()
    }
    rows = {}
    for level in levels_in(own):
        for group, patterns in PATTERN_GROUPS.items():
            idle = own[f"{level}/idle-{grid.neighbours(grid.Cell(level, patterns[0], 0))}"]
            rows[f"{level}, {group}"] = [*worst_by_size(own, [level], patterns), idle]
    return rows


def bus_rows(counts: dict[str, dict[str, float]]) -> Rows:
    levels = levels_in(counts)
    return {
        BUS_TITLES[name]: worst_by_size({key: cell[name] for key, cell in counts.items()}, levels, grid.PATTERNS)
        for name in bus.NAMES
        if levels
    }


def own_rows(fabric: str, parts: dict[str, Any]) -> Rows:
    named: Rows = {}
    for stack, prefix in ((BTL, fabric), (PML, f"{fabric}, {PML}")):
        rows = instruction_rows(parts["counts"]["instructions"].get(stack, {})) if "counts" in parts else {}
        rows |= bus_rows(parts["bus"]["counts"].get(stack, {})) if "bus" in parts else {}
        named |= {f"{prefix}, {name}": figures for name, figures in rows.items()}
    return named


def rows_text(rows: Rows) -> str:
    texts = [[name, *(f"{figure:g}" for figure in figures)] for name, figures in rows.items()]
    return table([["The worst cell of", *COLUMNS], *(row + [""] * (len(COLUMNS) + 1 - len(row)) for row in texts)])


def parse_rows(text: str) -> Rows:
    lines = [[word.strip() for word in line.strip("| ").split("|")] for line in text.strip().splitlines()[2:]]
    return {name: [float(figure) for figure in figures] for name, *figures in lines}


def own_counts_text(results: dict[str, dict[str, Any]]) -> str:
    """One table for all places, with the worse figure where both series of Open MPI were measured."""
    rows: Rows = {}
    for place, parts in results.items():
        for name, figures in own_rows(place.partition(",")[0], parts).items():
            rows[name] = [max(pair) for pair in zip(figures, rows.get(name, figures))]
    return f"\n## The plugin's own counts\n\n{rows_text(rows)}" if rows else ""
