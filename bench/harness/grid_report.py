"""The grid's tables."""

from collections.abc import Callable, Collection
from typing import Any

from harness import bus, grid
from harness.callgrind import Profiles
from harness.grid import Cell
from harness.grid_summary import bus_excesses, instruction_ratios, small_blocking_keys, summarise, time_ratio
from harness.markdown import table
from harness.place import OWN_STACKS
from harness.samples import Round

PATTERN_TITLES = dict(zip(grid.PATTERNS, ("Blocking", "Non-blocking", "Unexpected", "Wildcard", "Halo")))
BUS_TITLES = dict(zip(bus.NAMES, ("doorbells", "bytes to the adapter", "DMA reads", "DMA writes", "completions")))


def keys_of(*levels: str) -> list[str]:
    return [cell.key for cell in grid.cells(levels)]


def levels_in(keys: Collection[str]) -> list[str]:
    return [level for level in grid.LEVELS if all(key in keys for key in keys_of(level))]


def pairings(stacks: Collection[str]) -> list[tuple[str, str]]:
    """Each of the plugin's stacks with each peer."""
    return [(own, peer) for own in OWN_STACKS if own in stacks for peer in stacks if peer not in OWN_STACKS]


def groups_of(levels: list[str]) -> dict[str, list[str]]:
    """The cells of each thread level, then those of the two that need no locks, and then all."""
    groups = {level: keys_of(level) for level in levels}
    if set(grid.UNLOCKED_LEVELS) <= set(levels):
        groups[" and ".join(grid.UNLOCKED_LEVELS)] = keys_of(*grid.UNLOCKED_LEVELS)
    return groups | ({"all": keys_of(*levels)} if len(levels) == len(grid.LEVELS) else {})


def cell_title(key: str) -> str:
    level, _, name = key.partition("/")
    pattern, _, size = name.partition("-")
    return f"{int(size):,} B, {PATTERN_TITLES[pattern].lower()}, {level}"


def grid_table(level: str, text_of: Callable[[str], str]) -> str:
    rows = [[f"`MPI_THREAD_{level.upper()}`", *PATTERN_TITLES.values()]]
    for size in grid.SIZES:
        rows.append([f"{size:,} B", *(text_of(Cell(level, pattern, size).key) for pattern in grid.PATTERNS)])
    return "\n" + table(rows)


def failures_text(failures: dict[str, str]) -> str:
    return "".join(f"\nFigures are missing for {name}; {why}\n" for name, why in failures.items())


def instruction_summary(ratios: dict[str, float]) -> str:
    rows = [["Threads", "Geometric mean", "Worst cell", "Worst blocking, up to 24 B", "Idle progress call"]]
    for group, keys in groups_of(levels_in(ratios)).items():
        levels = grid.LEVELS if group == "all" else group.split(" and ")
        whole = summarise(ratios, keys)
        small = summarise(ratios, [key for level in levels for key in small_blocking_keys(level)])
        idle = summarise(ratios, [f"{level}/idle-1" for level in levels])
        assert whole and small and idle, "a job gives all of its cells or none"
        worst = f"{whole.worst:.3f} ({cell_title(whole.worst_cell)})"
        rows.append([group, f"{whole.mean:.3f}", worst, f"{small.worst:.3f}", f"{idle.worst:.3f}"])
    return "\n" + table(rows)


def instructions_against(stacks: dict[str, Profiles], own: str, name: str) -> str:
    plugin, peer = stacks[own], stacks[name]
    ratios = instruction_ratios(plugin, peer)

    def text_of(key: str) -> str:
        return f"{plugin[key]['total']:,.0f} / {peer[key]['total']:,.0f} = {ratios[key]:.2f}"

    text = f"\nInstructions of a send plus a receive, {own} over {name}:\n" + instruction_summary(ratios)
    return text + "".join(grid_table(level, text_of) for level in levels_in(ratios))


def instructions_alone(profiles: Profiles, name: str) -> str:
    text = f"\nInstructions of a send plus a receive, {name}:\n"
    return text + "".join(grid_table(one, lambda key: f"{profiles[key]['total']:,.0f}") for one in levels_in(profiles))


def instructions_text(counts: dict[str, Any]) -> str:
    stacks = {name: profiles for name, profiles in counts["instructions"].items() if levels_in(profiles)}
    if pairings(stacks):
        text = "".join(instructions_against(stacks, own, peer) for own, peer in pairings(stacks))
    else:
        text = "".join(instructions_alone(profiles, name) for name, profiles in stacks.items())
    if others := [f"{name} {count:,.1f}" for name, count in counts.get("other_threads", {}).items()]:
        text += f"\nOther threads add for each message at most: {', '.join(others)}.\n"
    return text + failures_text(counts.get("failures", {}))


def bus_table(level: str, stacks: dict[str, Profiles]) -> str:
    rows = [[f"`MPI_THREAD_{level.upper()}`", *(title[0].upper() + title[1:] for title in BUS_TITLES.values())]]
    for key in keys_of(level):
        figures = [" / ".join(f"{counts[key][name]:g}" for counts in stacks.values()) for name in bus.NAMES]
        rows.append([cell_title(key).rpartition(",")[0], *figures])
    return "\n" + table(rows)


def bus_text(result: dict[str, Any]) -> str:
    stacks = {name: counts for name, counts in result["counts"].items() if levels_in(counts)}
    text = f"\nWhat crosses the bus for a send plus a receive, {' / '.join(stacks)}:\n"
    for level in grid.LEVELS:
        if stacks and all(level in levels_in(counts) for counts in stacks.values()):
            text += bus_table(level, stacks)
    for own, peer in pairings(stacks):
        rows = [
            [cell_title(key), BUS_TITLES[name], f"{stacks[own][key][name]:g}", f"{stacks[peer][key][name]:g}"]
            for key, name in bus_excesses(stacks[own], stacks[peer])
        ]
        text += f"\nWith {own}, {'these cells need' if rows else 'no cell needs'}"
        text += " more doorbells, DMA reads or completions than"
        text += f" {peer}:\n\n" + table([["Cell", "Count", own, peer], *rows]) if rows else f" {peer}.\n"
    return text + failures_text(result["failures"])


def processor_time_against(passes: dict[str, list[Round]], own: str, peer: str) -> str:
    def text_of(*keys: str) -> str:
        ratio = time_ratio([passes[key] for key in keys], peer, own)
        return "{:.2f} ({:.2f}–{:.2f})".format(*ratio) if ratio else ""

    rows = [["Threads", "Geometric mean", "Worst cell"]]
    for group, keys in groups_of(levels_in(passes)).items():
        worst = max(keys, key=lambda key: time_ratio([passes[key]], peer, own) or (0,))
        rows.append([group, text_of(*keys), f"{text_of(worst)} ({cell_title(worst)})"])
    text = f"\nProcessor time inside the MPI calls, {own} over {peer}, with its 95% interval:\n\n" + table(rows)
    return text + "".join(grid_table(level, text_of) for level in levels_in(passes))


def processor_time_text(result: dict[str, Any]) -> str:
    stacks = list(dict.fromkeys(name for passes in result["passes"].values() for name in passes[0]))
    text = "".join(processor_time_against(result["passes"], own, peer) for own, peer in pairings(stacks))
    return text + failures_text(result["failures"])
