"""The jobs of btl-rdma-workload: the verified tests, and the measurements."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import Optional

from btl_rdma_accept.health import absent, by_hosts, json_object, why_it_ended
from btl_rdma_accept.hosts import short_name
from btl_rdma_accept.launcher import Job, Launcher
from btl_rdma_accept.results import Json, Outcome, PairSpeed, Results, Step

# How each failure that a rank reports is told.
FAILURES = {
    "wrong byte": "a wrong byte in {kind} from {source} to {host}: size {size}, offset {offset}",
    "wrong atomic": "an atomic operation of {host} on {source} found {found} in place of {expected}",
    "wrong sum": "a sum over all hosts arrived wrong at {host}",
    "rail lost": "{host} {port} carried nothing again after its connections were broken",
    "rate lost": "the rate of {host} came back to only {percent:.0f}% after its connections were broken",
}
# UCX would take TCP if nothing else worked, so it is allowed only its RDMA transports. Open MPI would by default
# refuse UCX on other adapters than NVIDIA's.
UCX_PARAMETERS = {"pml": "ucx", "btl": "self", "btl_rdma_required": "0", "pml_ucx_tls": "any",
                  "pml_ucx_devices": "any"}
UCX_TRANSPORTS = "ib,self"


class Ranks:
    """The records of a job's ranks."""

    def __init__(self, job: Job) -> None:
        self.hosts: dict[int, str] = {}
        self.finished: dict[int, Json] = {}
        self.failures: list[tuple[int, Json]] = []
        for rank, text in job.output_by_rank().items():
            for record in filter(None, map(json_object, text.splitlines())):
                if record.get("event") == "started":
                    self.hosts[rank] = record["host"]
                elif record.get("event") == "finished":
                    self.finished[rank] = record
                elif record.get("event") in FAILURES:
                    self.failures.append((rank, record))

    def host(self, rank: int) -> str:
        return self.hosts.get(rank, f"rank {rank}")

    def total(self, key: str) -> int:
        return sum(record[key] for record in self.finished.values())

    def causes(self) -> list[str]:
        return [FAILURES[record["event"]].format_map(
                    {**record, "host": self.host(rank), "source": self.host(record.get("source", rank))})
                for rank, record in self.failures]


def amount(count: int) -> str:
    return f"{count / 1e6:,.1f} MB"


def run_workload(step: Step, launcher: Launcher, test: str, parameters: dict[str, str],
                 exports: Sequence[str] = ()) -> tuple[Job, Ranks]:
    """The step has causes unless every rank finished without a failure."""
    hosts = launcher.options.hosts
    job = launcher.mpirun(parameters, [launcher.installation.workload, test, f"{launcher.options.duration:g}"], exports)
    ranks = Ranks(job)
    step.causes += ranks.causes()
    if not step.causes and (job.status != 0 or len(ranks.finished) < len(hosts)):
        step.causes.append(why_it_ended(job, absent(hosts, map(ranks.host, ranks.finished))))
    return job, ranks


def check_rails(step: Step, ranks: Ranks, rails: dict[str, set[str]]) -> None:
    carried: Counter[str] = Counter()
    idle = []
    for rank, record in ranks.finished.items():
        carried.update(record["ports"])
        idle += [(ranks.host(rank), f"{port} has a working link, but carried nothing")
                 for port in sorted(rails.get(short_name(ranks.host(rank)), ())) if not record["ports"].get(port)]
    step.causes += by_hosts(idle)
    step.notes.append("by port: " + "; ".join(f"{port} {amount(count)}" for port, count in sorted(carried.items())))


def check_recoveries(step: Step, ranks: Ranks) -> None:
    step.causes += by_hosts((ranks.host(rank), "no connection was both broken and recovered")
                            for rank, record in ranks.finished.items() if not (record["breaks"] and record["recoveries"]))
    share = 100 * ranks.total("rate_after") / ranks.total("rate_before")
    step.notes.append(f"{ranks.total('breaks')} breaks, {ranks.total('recoveries')} recoveries;"
                      f" the rate afterwards was {share:.0f}% of that before")


def pair_speeds(ranks: Ranks) -> list[PairSpeed]:
    return [PairSpeed((ranks.host(rank), ranks.host(rank + 1)), record["microseconds"],
                      record["megabytes_per_second"], record["messages_per_second"])
            for rank, record in ranks.finished.items() if "microseconds" in record]


def test_plugin(test: str, pml: str, step: Step, launcher: Launcher, results: Results) -> Job:
    job, ranks = run_workload(step, launcher, test,
                              {"pml": pml, "btl": "self,rdma", "osc": "rdma", "btl_rdma_required": "1"})
    if step.causes:
        return job
    step.notes.append(f"{amount(ranks.total('verified_bytes'))} checked, and the plugin counted as much on every host")
    if uncounted := [(ranks.host(rank), "the plugin's counters show less than the data that arrived")
                     for rank, record in ranks.finished.items() if record["carried_bytes"] < record["verified_bytes"]]:
        step.causes, step.notes = by_hosts(uncounted), []
    if test == "messages":
        check_rails(step, ranks, results.rails)
    if test == "recovery":
        check_recoveries(step, ranks)
    else:
        step.notes += by_hosts((ranks.host(rank), "warning: a connection broke by itself, and was recovered")
                               for rank, record in ranks.finished.items() if record["recoveries"])
    if test == "speed":
        results.speeds[f"pml {pml}"] = pair_speeds(ranks)
    return job


def objection_to_ucx(launcher: Launcher, results: Results) -> str:
    components = launcher.run([launcher.installation.open_mpi_tools / "ompi_info", "--parsable"])
    if components.status == 0 and not re.search("^mca:pml:ucx:", components.stdout, re.MULTILINE):
        return "this Open MPI has no UCX"
    if any({port["kind"] for port in host.info["ports"] if port["used"]} == {"iWARP"} for host in results.hosts):
        return "UCX does not support iWARP"
    return ""


def measure_ucx(step: Step, launcher: Launcher, results: Results) -> Optional[Job]:
    """Only wrong data fails this step."""
    if objection := objection_to_ucx(launcher, results):
        step.outcome, step.notes = Outcome.NOT_MEASURED, [objection]
        return None
    if version := re.search(r"\d+\.\d+\.\d+", launcher.run(["ucx_info", "-v"]).stdout):
        results.ucx_version = version[0]
    exports = [name for name in sorted(os.environ) if name.startswith("UCX_") and name != "UCX_TLS"]
    job, ranks = run_workload(step, launcher, "speed", UCX_PARAMETERS, [*exports, f"UCX_TLS={UCX_TRANSPORTS}"])
    if not step.causes:
        step.notes.append(f"{amount(ranks.total('verified_bytes'))} checked; UCX was allowed only RDMA")
        results.speeds["UCX"] = pair_speeds(ranks)
    elif not ranks.failures:
        step.outcome = Outcome.NOT_MEASURED
        step.notes, step.causes = [f"UCX did not run over RDMA: {step.causes[0]}"], []
    return job
