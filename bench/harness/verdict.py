"""Whether the plugin meets its goals: with its own PML, and with its BTL under ob1."""

import math
from typing import Any

from harness import grid, protocols
from harness.grid_report import cell_title, keys_of, levels_in
from harness.grid_summary import bus_excesses, instruction_ratios, small_blocking_keys, summarise, time_ratio
from harness.markdown import table
from harness.place import BTL, PML, UCX
from harness.samples import ratios as speed_ratios

MOST_FOR_SMALL_BLOCKING = 1.10
MOST_FOR_THE_MEAN = 1.20
MOST_FOR_THE_PMLS_MEAN = 0.70
MOST_FOR_THE_PMLS_WORST = 0.90
MOST_BESIDE_A_BACKLOG = 1.2

# What was found, and whether it meets the goal. None stands for a goal that was not measured.
Finding = tuple[str, bool] | None


def both_stacks(part: dict[str, Any] | None, figures: str, own: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A quick run has too few rounds to be judged."""
    if part is None or part.get("is_quick", True):
        return {}, {}
    return part[figures].get(own, {}), part[figures].get(UCX, {})


def worst(ratios: dict[str, float], keys: list[str], most: float) -> Finding:
    found = summarise(ratios, keys)
    return (f"{found.worst:.3f} ({cell_title(found.worst_cell)})", found.worst <= most) if found else None


def mean(ratios: dict[str, float], keys: list[str], most: float) -> Finding:
    found = summarise(ratios, keys)
    return (f"{found.mean:.3f}", found.mean <= most) if found else None


def idle(ratios: dict[str, float]) -> Finding:
    by_level = {level: ratios[f"{level}/idle-1"] for level in grid.LEVELS if f"{level}/idle-1" in ratios}
    text = ", ".join(f"{ratio:.3f} ({level})" for level, ratio in by_level.items())
    return (text, max(by_level.values()) < 1) if by_level else None


def bus(plugin: dict[str, Any], peer: dict[str, Any]) -> Finding:
    levels = levels_in(plugin.keys() & peer.keys())
    cells = {key for key, _ in bus_excesses(plugin, peer)}
    text = f"{len(cells)} of {len(keys_of(*levels))} cells need more ({', '.join(levels)})"
    return (text, not cells) if levels else None


def processor_time(part: dict[str, Any] | None) -> Finding:
    passes = part["passes"] if part and not part.get("is_quick") else {}
    keys = keys_of(*grid.UNLOCKED_LEVELS)
    found = time_ratio([passes[key] for key in keys], UCX, PML) if set(keys) <= set(passes) else None
    return ("{:.2f} ({:.2f}–{:.2f})".format(*found), found[2] < 1) if found else None


def rendezvous(part: dict[str, Any] | None, figure: str) -> Finding:
    own, peer = both_stacks(part, "figures", PML)
    return (f"{own[figure]:,g} against {peer[figure]:,g}", own[figure] <= peer[figure]) if own and peer else None


def backlog(part: dict[str, Any] | None) -> Finding:
    ratios = protocols.backlog_ratios(both_stacks(part, "figures", PML)[0])
    if not ratios:
        return None
    kind = max(ratios, key=ratios.__getitem__)
    return f"{ratios[kind]:.3f} ({protocols.BACKLOGS[kind].lower()})", ratios[kind] <= MOST_BESIDE_A_BACKLOG


def local(part: dict[str, Any] | None) -> Finding:
    measures = part["rounds"].values() if part and not part["failures"] else []
    found = [ratio for rounds in measures for ratio in speed_ratios(rounds, PML)]
    behind = sum(ratio.high < 1 for ratio in found)
    if not found or (not behind and not all(ratio.is_precise or ratio.low > 1 for ratio in found)):
        return None  # a wide interval includes 1 whatever the truth
    lowest = min(found, key=lambda ratio: ratio.mean)
    text = f"{behind} of {len(found)} behind; the lowest is {lowest.mean:.2f} ({lowest.low:.2f}–{lowest.high:.2f})"
    return text, not behind


def btl_findings(parts: dict[str, Any]) -> dict[str, Finding]:
    ratios = instruction_ratios(*both_stacks(parts.get("counts"), "instructions", BTL))
    return {
        f"Blocking messages up to 24 B, one thread: at most {MOST_FOR_SMALL_BLOCKING:.2f} of its instructions": (
            worst(ratios, small_blocking_keys("single"), MOST_FOR_SMALL_BLOCKING)
        ),
        f"The geometric mean over the grid, one thread: at most {MOST_FOR_THE_MEAN:.2f}": (
            mean(ratios, keys_of("single"), MOST_FOR_THE_MEAN)
        ),
        "An idle progress call: below 1": idle(ratios),
        "No cell needs more doorbells, DMA reads or completions": bus(*both_stacks(parts.get("bus"), "counts", BTL)),
    }


def pml_findings(parts: dict[str, Any]) -> dict[str, Finding]:
    ratios = instruction_ratios(*both_stacks(parts.get("counts"), "instructions", PML))
    unlocked = keys_of(*grid.UNLOCKED_LEVELS)
    return {
        f"Instructions, geometric mean over the grid, single and funneled: at most {MOST_FOR_THE_PMLS_MEAN:.2f}": (
            mean(ratios, unlocked, MOST_FOR_THE_PMLS_MEAN)
        ),
        f"The worst of those cells: at most {MOST_FOR_THE_PMLS_WORST:.2f}": (
            worst(ratios, unlocked, MOST_FOR_THE_PMLS_WORST)
        ),
        "The worst cell under `MPI_THREAD_MULTIPLE`: at most 1": worst(ratios, keys_of("multiple"), 1),
        "Processor time, geometric mean, single and funneled: its interval is below 1": (
            processor_time(parts.get("processor"))
        ),
        "A rendezvous of 1 MiB: no more instructions, in all threads": rendezvous(parts.get("rendezvous"), "total"),
        "A rendezvous of 1 MiB: no more messages on the wire": rendezvous(parts.get("rendezvous"), "requests"),
        f"A receive beside {protocols.BACKLOG:,} others: at most {MOST_BESIDE_A_BACKLOG} of its own cost with none": (
            backlog(parts.get("backlog"))
        ),
        "Within one host, latency and bandwidth: at least level with ob1": local(parts.get("local")),
    }


def soft_roce_findings(parts: dict[str, Any]) -> dict[str, Finding]:
    ratios = instruction_ratios(*both_stacks(parts.get("counts"), "instructions", PML))
    return {
        f"Instructions, the worst cell, {level}: below 1": worst(ratios, keys_of(level), math.nextafter(1, 0))
        for level in grid.LEVELS
    }


def findings_text(own: str, findings: dict[str, Finding]) -> str:
    rows = [
        [goal, *((found[0], "meets" if found[1] else "MISSES") if found else ("", "not measured"))]
        for goal, found in findings.items()
    ]
    return table([[f"Goal of {own}, against {UCX} unless it says otherwise", "Found", "Verdict"], *rows])


def verdicts_text(fabric: str, parts: dict[str, Any]) -> str:
    """Nothing for a fabric that has no goals."""
    if fabric == "connectx":
        return findings_text(PML, pml_findings(parts)) + "\n" + findings_text(BTL, btl_findings(parts))
    return findings_text(PML, soft_roce_findings(parts)) if fabric == "rxe" and "counts" in parts else ""
