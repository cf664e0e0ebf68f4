"""What repeats from run to run: instructions, and on the simulated fabric what the device is asked to do."""

import re
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from harness import callgrind
from harness.jobs import Job
from harness.place import PLUGIN, Place

IDLE_PEERS = 64


@dataclass
class Counts:
    instructions: dict[str, callgrind.Profiles] = field(default_factory=dict)  # by stack
    verbs: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)  # by stack and measure


def count_instructions(place: Place, options: str, peers: int) -> callgrind.Profiles:
    """Rank 0 is alone on its host, under callgrind."""
    with tempfile.TemporaryDirectory(dir=place.out) as name:
        cost = [place.program("cost")]
        if peers > 1:
            cost += ["idle"]
        else:
            cost += ["exchange", "0", f"{name}/replies"] if place.is_simulated else ["exchange", "30000"]
        command = [*place.simulator(), "timeout", "300", "mpirun", "--bind-to", "none", *options.split()]
        command += ["--mca", "mpi_yield_when_idle", "0"]
        # Not as two applications, on which the mpirun of 5.0.7 crashes.
        counter = shlex.join(callgrind.command(Path(name)))
        command += ["-H", f"{place.hosts[0]}:1,{place.hosts[1]}:{peers}", "-n", str(peers + 1), "sh", "-c"]
        command += [f'if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then exec {counter} "$@"; fi; exec "$@"', "sh", *cost]
        job = subprocess.run(command, capture_output=True, text=True, check=False, stdin=subprocess.DEVNULL)
        if job.returncode != 0:
            print(f"  no count; status {job.returncode}: {job.stderr[-300:]}", file=sys.stderr)
        return callgrind.read_profiles(Path(name)) if job.returncode == 0 else {}


def count_verbs(place: Place, options: str, measure: str, rounds: int) -> dict[str, float]:
    """For each message that rank 0 sends. A shorter job is subtracted, which leaves out the start."""

    def run(count: int) -> dict[str, int]:
        job = Job("counting", place, place.simulator("--counts") + place.mpirun(options), 2)
        job.take(f"latency:8:1:256 {measure}:{count}")
        report = job.end()
        (line,) = re.findall(r"^sim: .* rank 0: .*", report, re.MULTILINE)
        return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", line)}

    short, long = run(rounds), run(2 * rounds)
    messages = rounds * int(measure.split(":")[2])
    names = ("send_requests", "send_doorbells", "receive_requests", "receive_doorbells", "completions")
    return {name: round((long[name] - short[name]) / messages, 3) for name in names}


def counts(place: Place) -> Counts:
    result = Counts()
    for stack, options in place.stacks().items():
        if place.quick and stack not in (PLUGIN, "pml/ucx"):
            continue
        profiles = result.instructions[stack] = count_instructions(place, options, 1)
        if stack == PLUGIN and not place.quick and place.fabric in ("rxe", "ib"):
            profiles |= count_instructions(place, options, IDLE_PEERS)
        print(f"  {stack}: {profiles}", file=sys.stderr)
        if place.is_simulated:
            result.verbs[stack] = {
                "ping-pong": count_verbs(place, options, "latency:8:1", 2048),
                "window of 1,024": count_verbs(place, options, "stream:8:1024", 16),
            }
    return result
