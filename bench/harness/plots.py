"""Latency and bandwidth by size."""

import statistics
from pathlib import Path

from matplotlib.figure import Figure  # type: ignore

from harness.place import BTL, PML
from harness.samples import Round

COLOURS = {PML: "C1", BTL: "C3", "pml/ucx": "C0", "btl/uct": "C9", "mtl/ofi": "C2", "btl/ofi": "C8"}


def plot_sizes(places: dict[str, dict[str, list[Round]]], path: Path) -> None:
    figure = Figure(figsize=(10, 3 * len(places)), layout="constrained")
    for row, (place, measures) in zip(figure.subplots(len(places), 2, squeeze=False), places.items()):
        for axes, kind in zip(row, ("latency", "stream")):
            for stack, colour in COLOURS.items():
                points = []
                for measure, rounds in measures.items():
                    its_kind, size, window = measure.split(":")
                    times = [one[stack] for one in rounds if stack in one]
                    if its_kind == kind and int(window) <= 64 and times:
                        seconds = statistics.median(times)
                        points.append((int(size), seconds * 1e6 if kind == "latency" else int(size) / seconds / 1e6))
                if points:
                    axes.loglog(*zip(*sorted(points)), marker=".", color=colour, label=stack)
            axes.set(title=place, xlabel="bytes", ylabel="latency, µs" if kind == "latency" else "bandwidth, MB/s")
            axes.legend()
    figure.savefig(path, dpi=80)
