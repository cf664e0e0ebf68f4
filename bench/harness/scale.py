"""What peers cost: the transport alone among many, and whole ranks beside other stacks."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import callgrind
from harness.place import OWN_STACKS, Place

Figures = dict[str, float]


def figures_from(command: list[str]) -> Figures:
    """The programs print one line of JSON."""
    output = subprocess.check_output(["timeout", "400", *command], text=True, stdin=subprocess.DEVNULL)
    figures: Figures = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    print(f"  {figures}", file=sys.stderr)
    return figures


def crowd(place: Place, peers: int, profile: str, *options: str) -> Figures:
    return figures_from([*place.simulator(*options, profile=profile), place.program("crowd"), str(peers)])


def crowds_in_turn(place: Place, sizes: tuple[int, int]) -> dict[int, Figures]:
    """Medians, since the smaller crowd connects in a few hundredths of a second."""
    rounds = [{peers: crowd(place, peers, "ib") for peers in sizes} for _ in range(1 if place.quick else 5)]
    return {
        peers: {name: statistics.median(one[peers][name] for one in rounds) for name in rounds[0][peers]}
        for peers in sizes
    }


def message_cost(place: Place, peers: int) -> float:
    with tempfile.TemporaryDirectory(dir=place.out) as name:
        counter = callgrind.command(Path(name), "--collect-atstart=no")
        figures_from([*place.simulator(), *counter, place.program("crowd"), str(peers)])
        return callgrind.read_profiles(Path(name))["exchange"]["total"]


def scale(place: Place) -> dict[str, Figures]:
    runs: dict[str, Figures] = {}
    if place.is_simulated:
        for peers, figures in crowds_in_turn(place, (40, 400) if place.quick else (400, 4000)).items():
            runs[f"ib, {peers} peers"] = figures | {"instructions": message_cost(place, peers)}
        runs["roce with no shared receive queue, 400 peers"] = crowd(place, 400, "roce")
        runs["iwarp-small, 400 peers"] = crowd(place, 400, "iwarp-small")
        return runs
    runs["200 peers"] = crowd(place, 200, "")
    for stack, options in place.stacks().items():
        if stack in OWN_STACKS or (stack in ("pml/ucx", "mtl/ofi") and place.fabric != "siw"):
            # libfabric's completion queue must fit the job and the device.
            options = options.replace("FI_UNIVERSE_SIZE=8", "FI_UNIVERSE_SIZE=15") + " --mca mpi_yield_when_idle 1"
            runs[f"{stack}, 16 ranks"] = figures_from(place.mpirun(options, 8) + [place.program("footprint")])
    return runs
