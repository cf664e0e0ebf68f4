"""The timed parts. Each returns its measures by name, and notes the stacks that dropped out."""

import itertools
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field

from harness import perftest
from harness.jobs import Job, running
from harness.place import BTL, OWN_STACKS, PML, Place
from harness.samples import LEAST_PAIRS, MOST_PAIRS, OwnJobFailed, Round, alternate, own_stacks_in, ratios, undecided

MIB = 1 << 20
LOCAL_SIZES = (8, 256, 2048, 16384, 131072, MIB)


@dataclass
class Timings:
    rounds: dict[str, list[Round]] = field(default_factory=dict)  # by KIND:SIZE:WINDOW
    failures: dict[str, str] = field(default_factory=dict)

    def add(self, measure: str, rounds: list[Round]) -> None:
        self.rounds[measure] = rounds
        found = [f"{own} {one.mean:.2f} x {one.peer}" for own in own_stacks_in(rounds) for one in ratios(rounds, own)]
        print(f"  {measure}", *found, sep="; ", file=sys.stderr)


def repetitions(place: Place, job: Job, measure: str) -> int:
    """Warms the job up, and finds how many rounds fill a turn."""
    kind, _, window = measure.split(":")
    job.take(f"{measure}:2")
    seconds = (job.take(f"{measure}:2") or 1) * int(window) * {"latency": 2, "threads": 4}.get(kind, 1)
    return max(1, round((0.06 if place.is_emulated else 0.02) / seconds))


def time_measure(place: Place, jobs: dict[str, Job], measure: str, timings: Timings, least: int = LEAST_PAIRS) -> None:
    count = max(repetitions(place, job, measure) for job in jobs.values())
    rounds = alternate(list(jobs), lambda stack: jobs[stack].take(f"{measure}:{count}"), place.quick, least)
    timings.add(measure, rounds)


def time_raw_verbs(place: Place, jobs: dict[str, Job], timings: Timings) -> None:
    # About half a second on real hosts, so that a slow link is not taken for a hang.
    streams = 3 if place.is_emulated else min(500, 25 * repetitions(place, jobs[BTL], f"stream:{MIB}:4"))
    round_trips = 100 if place.is_emulated else min(10000, 25 * repetitions(place, jobs[BTL], "latency:8:1"))

    def bandwidth(stack: str) -> float | None:
        if stack in OWN_STACKS:
            return jobs[stack].take(f"stream:{MIB}:4:{streams}")
        return perftest.seconds_per_message(place, stack, "bw", MIB, 4 * streams)

    def latency(stack: str) -> float | None:
        if stack in OWN_STACKS:
            return jobs[stack].take(f"latency:8:1:{round_trips}")
        return perftest.seconds_per_message(place, stack, "lat", 8, round_trips)

    timings.add(f"raw:{MIB}:4", alternate([*OWN_STACKS, perftest.READ, perftest.WRITE], bandwidth, place.quick))
    timings.add("raw-latency:8:1", alternate([*OWN_STACKS, perftest.WRITE], latency, quick=True))


def stream_of(size: int) -> str:
    return f"stream:{size}:{max(2, min(64, 4 * MIB // size))}"


def messages(place: Place) -> Timings:
    timings = Timings()
    sizes = [4**power for power in range(1 if place.quick else 0, 12, 2 if place.quick else 1)]
    measures = ["stream:8:64", "stream:8:1024"]
    measures += [f"latency:{size}:1" for size in sizes]
    measures += [stream_of(size) for size in sizes]
    measures.append(f"fresh:{MIB}:4")  # last, because mtl/ofi can crash in it and would miss the rest
    with running(place, place.stacks(), timings.failures) as jobs:
        for job in jobs.values():
            job.take("latency:8:1:100")
        for measure in measures:
            time_measure(place, jobs, measure, timings)
        time_raw_verbs(place, jobs, timings)
    return timings


def local(place: Place) -> Timings:
    """Two ranks of one host. The stacks are close, so each measure gets all the pairs that any may have."""
    timings = Timings()
    measures = [f"latency:{size}:1" for size in LOCAL_SIZES] + [stream_of(size) for size in LOCAL_SIZES]
    # Without two idle processors a job drops out, which is noted.
    with suppress(OwnJobFailed), running(place, place.local_stacks(), timings.failures, is_local=True) as jobs:
        for job in jobs.values():
            job.take("latency:8:1:100")
        for measure in measures:
            time_measure(place, jobs, measure, timings, least=MOST_PAIRS)
    return timings


def first(place: Place) -> Timings:
    """A job with four ranks on each host has sixteen pairs that have never met."""
    timings = Timings()
    rounds: list[Round] = []
    stacks = place.stacks()
    for _ in range(1 if place.quick else 6):
        with running(place, stacks, timings.failures, ranks_per_host=4) as jobs:
            names = list(jobs)
            for index, pair in enumerate(itertools.product(range(0, 8, 2), range(1, 8, 2))):
                turn = index % len(names)
                times = {name: jobs[name].take("first:8:1:1", *pair) for name in names[turn:] + names[:turn]}
                rounds.append({name: time for name, time in times.items() if time is not None})
        stacks = {name: place.stacks()[name] for name in undecided(rounds)}
        if not stacks:
            break
    timings.add("first:8:1", rounds)
    return timings


def windows(place: Place) -> Timings:
    timings = Timings()
    with running(place, place.stacks(windows=True), timings.failures) as jobs:
        for kind in ("put", "get", "fetch-add", "compare-swap"):
            time_measure(place, jobs, f"{kind}:8:1", timings)
    stacks = place.stacks()
    if place.is_emulated:  # four threads share one processor there
        stacks = {name: f"{options} --mca mpi_yield_when_idle 1" for name, options in stacks.items()}
    with running(place, stacks, timings.failures, threads=True) as jobs:
        time_measure(place, jobs, "threads:8:64", timings)
    return timings


def time_rails(place: Place, own: str, failures: dict[str, str]) -> list[Round]:
    options = place.stacks()[own]
    stacks = {own: options, "one rail": f"{options} --mca btl_rdma_if_include {place.device}"}
    measure = f"stream:{8 * MIB}:1:1"
    with running(place, stacks, failures) as jobs:
        for job in jobs.values():
            job.take(measure)
        return alternate(list(jobs), lambda name: jobs[name].take(measure), place.quick)


def rails(place: Place) -> Timings:
    """Two rails against one, with both links shaped to 60 Mbit/s."""

    def on_both_hosts(command: str) -> None:
        for_each_link = f"for link in eth1 eth2; do {command}; done"
        subprocess.run(for_each_link, shell=True, check=True)
        subprocess.run(place.on_second_host(for_each_link), check=True)

    timings = Timings()
    subprocess.run(["devices", f"{place.fabric}0,{place.fabric}1"], check=True)
    on_both_hosts("tc qdisc add dev $link root tbf rate 60mbit burst 32k limit 8m")
    for own, kind in ((PML, "pml-rails"), (BTL, "rails")):
        timings.add(f"{kind}:{8 * MIB}:1", time_rails(place, own, timings.failures))
    on_both_hosts("tc qdisc del dev $link root")
    subprocess.run(["devices", place.device], check=True)
    return timings
