"""The inner half of bench/run, which starts it on the first host."""

import argparse
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

from harness import bus, counts, processor_time, protocols, report, scale, times
from harness.grid import LEVELS
from harness.place import Place

PARTS: dict[str, Callable[[Place], object]] = {
    "counts": counts.counts,
    "bus": bus.bus,
    "processor": processor_time.processor_time,
    "rendezvous": protocols.rendezvous,
    "backlog": protocols.backlog,
    "local-counts": protocols.local_counts,
    "local": times.local,
    "messages": times.messages,
    "first": times.first,
    "windows": times.windows,
    "rails": times.rails,
    "scale": scale.scale,
}
MODEL_PARTS = ("bus", "rendezvous", "backlog", "local-counts")


def parts_for(place: Place, wanted: str) -> list[str]:
    names = wanted.split(",") if wanted else [name for name in PARTS if name != "scale"]
    for name in set(names) - set(PARTS):
        raise SystemExit(f"there is no part {name}; allowed are {', '.join(PARTS)}")
    if place.fabric == "connectx":  # the adapter's time says nothing, but none of it is spent inside the calls
        return [name for name in names if name in ("counts", "processor", "local", *MODEL_PARTS)]
    if place.is_simulated:  # it says nothing of time
        return [name for name in names if name in ("counts", "scale")]
    return [name for name in names if name not in MODEL_PARTS and (name != "rails" or place.is_emulated)]


def levels_from(words: str, quick: bool) -> tuple[str, ...]:
    wanted = words.split(",") if words else LEVELS[:1] if quick else LEVELS
    for level in set(wanted) - set(LEVELS):
        raise SystemExit(f"there is no thread level {level}; allowed are {', '.join(LEVELS)}")
    return tuple(level for level in LEVELS if level in wanted)


def measure(place: Place, wanted: str) -> None:
    for name in parts_for(place, wanted):
        part = {"place": f"{place.fabric}, Open MPI {place.version}", "part": name, "result": PARTS[name](place)}
        path = place.out / f"{place.fabric}-{place.version}-{name}.part.json"
        path.write_text(json.dumps(part, default=dataclasses.asdict))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["measure", "report"])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--build", type=Path)
    parser.add_argument("--fabric")
    parser.add_argument("--hosts", default="n1,n2")
    parser.add_argument("--device")
    parser.add_argument("--parts", default="")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--levels", default="")
    parser.add_argument("--stacks", default="")
    parser.add_argument("--keep-dumps", action="store_true")
    parser.add_argument("--other-ucx", type=Path)
    given = parser.parse_args()
    if given.action == "report":
        print(report.write_report(given.out), f"These are in {given.out}.", sep="\n")
        return
    device = given.device or f"{given.fabric}0"
    hosts = tuple(given.hosts.split(","))
    place = Place(
        given.fabric,
        given.build,
        hosts,
        device,
        given.out,
        given.quick,
        levels=levels_from(given.levels, given.quick),
        chosen_stacks=tuple(filter(None, given.stacks.split(","))),
        keeps_dumps=given.keep_dumps,
        other_ucx=given.other_ucx,
    )
    measure(place, given.parts)


main()
