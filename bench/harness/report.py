"""Turns the parts' files into report.md, results.json and plots."""

import json
import statistics
from pathlib import Path
from typing import Any

from harness.grid_report import bus_text, instructions_text, processor_time_text
from harness.markdown import table
from harness.own_counts import own_counts_text
from harness.place import OWN_STACKS
from harness.protocols import backlog_text, local_counts_text, rendezvous_text
from harness.samples import Ratio, Round, own_stacks_in, ratios
from harness.verdict import verdicts_text

TITLES = {
    "latency": "latency",
    "stream": "stream",
    "fresh": "stream from new buffers",
    "first": "first message, round trip",
    "raw": "stream, against raw verbs",
    "raw-latency": "latency, against raw verbs",
    "threads": "stream from four threads",
    "rails": "two shaped rails against one",
    "pml-rails": "two shaped rails against one",
}
STREAMS = ("stream", "fresh", "raw", "threads", "rails", "pml-rails")
# Where the goal is other than level.
GOALS = {"stream:8:1024": 4.0, "raw:1048576:4": 0.9, "rails:8388608:1": 1.8, "pml-rails:8388608:1": 1.8}


def size_text(size: int) -> str:
    return f"{size >> 20} MiB" if size >= 1 << 20 else f"{size >> 10} KiB" if size >= 1024 else f"{size} B"


def value_of(measure: str, seconds: float) -> tuple[float, str]:
    kind, size, _ = measure.split(":")
    if kind not in STREAMS:
        return seconds * 1e6, "µs"
    return (1 / seconds, "msg/s") if int(size) < 1024 else (int(size) / seconds / 1e6, "MB/s")


def cell(measure: str, rounds: list[Round], stack: str) -> str:
    """The median, and half the range between the quartiles."""
    values = [value_of(measure, times[stack])[0] for times in rounds if stack in times]
    if len(values) < 2:
        return ""
    low, median, high = statistics.quantiles(values)
    return f"{median:,.{0 if median >= 100 else 1}f} ±{(high - low) / 2 / median:.0%}"


def verdict(measure: str, ratio: Ratio) -> str:
    goal = GOALS.get(measure, 1.0)
    if measure.startswith("raw-latency"):
        return ""
    if not ratio.is_precise and ratio.low <= goal:
        return "too few pairs"
    if measure in GOALS:
        return f"{'meets' if ratio.mean >= goal else 'MISSES'} {goal}"
    return "ahead" if ratio.low > 1 else "level" if ratio.high >= 1 else "BEHIND"


def against_the_best(measure: str, rounds: list[Round], own: str) -> list[str]:
    for best in ratios(rounds, own)[:1]:
        return [f"{best.mean:.2f} ({best.low:.2f} to {best.high:.2f})", str(best.pairs), verdict(measure, best)]
    return [""] * 3


def timings_text(timings: dict[str, Any]) -> str:
    every_round = [times for rounds in timings["rounds"].values() for times in rounds]
    own_stacks = own_stacks_in(every_round)
    stacks = own_stacks + sorted({name for times in every_round for name in times} - set(OWN_STACKS))
    rows = [["Measure", "Unit", *stacks]]
    rows[0] += [title for own in own_stacks for title in (f"{own} against the best (95%)", "Pairs", "")]
    for measure, rounds in timings["rounds"].items():
        kind, size, window = measure.split(":")
        title = f"{size_text(int(size))} {TITLES.get(kind, kind)}" + (f", window {window}" if window != "1" else "")
        row = [title, value_of(measure, 1)[1], *(cell(measure, rounds, stack) for stack in stacks)]
        rows.append(row + [text for own in own_stacks for text in against_the_best(measure, rounds, own)])
    return table(rows) + "".join(f"\n{name} dropped out; {why}\n" for name, why in timings["failures"].items())


def counts_text(counts: dict[str, Any]) -> str:
    rows = [["Stack", "Measure", "Instructions", "By library"]]
    for stack, profiles in counts["instructions"].items():
        for name, costs in profiles.items():
            if "/" in name:  # a cell of the grid
                continue
            measure, _, number = name.partition("-")
            title = f"{number or 8} B send and receive" if measure == "exchange" else f"idle progress, peers: {number}"
            libraries = ", ".join(f"{library} {cost:.0f}" for library, cost in costs.items() if library != "total")
            rows.append([stack, title, f"{costs['total']:,.0f}", libraries])
    verbs = {f"{stack}, {name}": one for stack, both in counts["verbs"].items() for name, one in both.items()}
    text = instructions_text(counts) + ("\n" + table(rows) if rows[1:] else "")
    return text + ("\nFor each 8 B message:\n\n" + figures_text(verbs) if verbs else "")


def figures_text(runs: dict[str, dict[str, float]]) -> str:
    names = list(dict.fromkeys(name for figures in runs.values() for name in figures))
    rows = [[run, *(f"{found[name]:,}" if name in found else "" for name in names)] for run, found in runs.items()]
    return table([["", *(name.replace("_", " ") for name in names)], *rows])


def write_report(out: Path) -> str:
    from harness.plots import plot_sizes  # the hosts that measure need no matplotlib

    results: dict[str, dict[str, Any]] = {}
    for path in sorted(out.glob("*.part.json")):
        part = json.loads(path.read_text())
        results.setdefault(part["place"], {})[part["part"]] = part["result"]
    text = "# Benchmark results\n\n"
    text += "In the grid a ratio is of costs, and below 1 favours the plugin. Elsewhere it is of speeds, and above 1\n"
    text += "does. Times are medians, ± half the interquartile range.\n"
    writers = {"counts": counts_text, "bus": bus_text, "processor": processor_time_text, "scale": figures_text}
    writers |= {"rendezvous": rendezvous_text, "backlog": backlog_text, "local-counts": local_counts_text}
    for place, parts in results.items():
        text += f"\n## {place}\n"
        for name, result in parts.items():
            text += "\n" + writers.get(name, timings_text)(result).lstrip("\n")
    curves = {place: parts["messages"]["rounds"] for place, parts in results.items() if "messages" in parts}
    if curves:
        plot_sizes(curves, out / "sizes.png")
        text += "\n![Latency and bandwidth by size](sizes.png)\n"
    text += own_counts_text(results)
    for place, parts in results.items():
        if verdicts := verdicts_text(place.partition(",")[0], parts):
            text += f"\n## Verdict on {place}\n\n{verdicts}"
    (out / "results.json").write_text(json.dumps(results, indent=1))
    (out / "report.md").write_text(text)
    return text
