"""Raw verbs, by perftest."""

import math
import subprocess
import sys
import time

from harness.place import Place

READ = "perftest read"
WRITE = "perftest write"


def seconds_in_row(row: list[str], test: str) -> float | None:
    """None if perftest's figure is no time: on a noisy host it can print a bandwidth of 0."""
    figure = float(row[3] if test == "bw" else row[5])
    if not 0 < figure < math.inf:
        print(f"  perftest's result is left out: {' '.join(row)}", file=sys.stderr)
        return None
    return int(row[0]) / (figure * 2**20) if test == "bw" else figure * 1e-6


def seconds_per_message(place: Place, stack: str, test: str, size: int, count: int) -> float | None:
    """`test` is "bw" or "lat"."""
    command = [f"ib_{stack.split()[1]}_{test}", "-d", place.device, "-s", str(size), "-n", str(count), "-F"]
    command += {"rxe": ["-x", "1"], "siw": ["-R"]}.get(place.fabric, [])
    command += ["-t", "4", "-N"] if test == "bw" else []
    address = "10.77.1.2" if place.is_emulated else place.hosts[1]
    with subprocess.Popen(place.on_second_host("timeout 20 " + " ".join(command)), stdout=subprocess.DEVNULL):
        for _ in range(20):  # until the server listens
            time.sleep(0.25)
            client = subprocess.run(["timeout", "20", *command, address], capture_output=True, text=True, check=False)
            for row in (line.split() for line in client.stdout.splitlines()):
                if row[:2] == [str(size), str(count)]:
                    return seconds_in_row(row, test)
    return None
