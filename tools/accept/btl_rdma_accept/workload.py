"""The jobs of btl-rdma-workload: the verified tests, and the measurements."""

import os
import re
from collections import Counter, defaultdict
from typing import Optional

from btl_rdma_accept.health import absent, by_hosts, json_object, why_it_ended
from btl_rdma_accept.hosts import short_name
from btl_rdma_accept.launcher import Job, Launcher, mca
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
UCX_OPTIONS = [*mca(pml="ucx", btl="self", btl_rdma_required=0, pml_ucx_tls="any", pml_ucx_devices="any"),
               "-x", "UCX_TLS=ib,self"]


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


def plugin_options(pml: str) -> list[str]:
    return mca(pml=pml, btl="self,rdma", osc="rdma", btl_rdma_required=1)


def judge(step: Step, job: Job, hosts: list[str]) -> Ranks:
    """The step gets causes unless every rank has finished without a failure."""
    ranks = Ranks(job)
    causes = ranks.causes()
    if not causes and (job.status != 0 or len(ranks.finished) < len(hosts)):
        causes = [why_it_ended(job, absent(hosts, map(ranks.host, ranks.finished)))]
    step.causes += causes
    return ranks


def program(launcher: Launcher, test: str, parts: int = 1) -> list[object]:
    return [launcher.installation.workload, test, f"{launcher.options.duration / parts:.3g}"]


def check_counters(step: Step, ranks: Ranks) -> None:
    """Only the sums are compared, since an RDMA transfer is counted at just one of its ends."""
    checked, carried = ranks.total("verified_bytes"), ranks.total("carried_bytes")
    step.notes.append(f"{amount(checked)} were checked, and the plugin counted {amount(carried)}")
    if carried < checked:
        step.causes.append("the plugin counted less data than arrived, so something else carried it")
    step.causes += by_hosts((ranks.host(rank), "the plugin carried nothing")
                            for rank, record in ranks.finished.items() if not record["carried_bytes"])


def check_rails(step: Step, launcher: Launcher, results: Results, pml: str, ranks: Ranks) -> Optional[Job]:
    """A rail can be idle beside the others, for want of locked memory. It then gets a job of its own.

    Returns such a job if it fails.
    """
    carried: Counter[str] = Counter()
    idle = defaultdict(set)
    for rank, record in ranks.finished.items():
        carried.update(record["ports"])
        for port in results.rails.get(short_name(ranks.host(rank)), ()):
            if not record["ports"].get(port):
                idle[port].add(ranks.host(rank))
    for port in sorted(idle):
        without = {host for host, ports in results.rails.items() if port not in ports}
        hosts = [host for host in launcher.options.hosts if short_name(host) not in without]
        if len(hosts) < 2:
            del idle[port]
            step.notes.append(f"{port} was idle, and cannot be tested alone, since no other host has a port so named")
            continue
        # Unlike an option of mpirun, this overrides the user's own choice of ports.
        only_this_port = ["env", f"OMPI_MCA_btl_rdma_if_include={port}", "OMPI_MCA_btl_rdma_if_exclude="]
        job = launcher.mpirun(hosts, plugin_options(pml), [*only_this_port, *program(launcher, "messages", len(idle))])
        alone = judge(step, job, hosts)
        if step.causes:
            step.causes = [f"over {port} alone, {cause}" for cause in step.causes]
            return job
        for rank, record in alone.finished.items():
            carried.update(record["ports"])
            idle[port] -= {alone.host(rank)} if record["ports"].get(port) else set()
    step.causes += by_hosts((host, f"{port} has a working link, but carried nothing")
                            for port in sorted(idle) for host in sorted(idle[port]))
    step.notes.append("by port: " + "; ".join(f"{port} {amount(count)}" for port, count in sorted(carried.items())))
    if idle and not step.causes:
        step.notes.append(f"idle beside the other rails, and so tested alone: {', '.join(sorted(idle))}")
    return None


def check_recoveries(step: Step, ranks: Ranks) -> None:
    step.causes += by_hosts((ranks.host(rank), "no connection was both broken and recovered")
                            for rank, record in ranks.finished.items()
                            if not (record["breaks"] and record["recoveries"]))
    share = 100 * ranks.total("rate_after") / ranks.total("rate_before")
    step.notes.append(f"{ranks.total('breaks')} breaks, {ranks.total('recoveries')} recoveries;"
                      f" the rate afterwards was {share:.0f}% of that before")


def pair_speeds(ranks: Ranks) -> list[PairSpeed]:
    return [PairSpeed((ranks.host(rank), ranks.host(rank + 1)), record["microseconds"],
                      record["megabytes_per_second"], record["messages_per_second"])
            for rank, record in ranks.finished.items() if "microseconds" in record]


def test_plugin(test: str, pml: str, step: Step, launcher: Launcher, results: Results) -> Job:
    job = launcher.mpirun(launcher.options.hosts, plugin_options(pml), program(launcher, test))
    ranks = judge(step, job, launcher.options.hosts)
    if step.causes:
        return job
    check_counters(step, ranks)
    if test == "recovery":
        check_recoveries(step, ranks)
    else:
        step.notes += by_hosts((ranks.host(rank), "warning: a connection broke by itself, and was recovered")
                               for rank, record in ranks.finished.items() if record["recoveries"])
    if test == "speed":
        results.speeds[f"pml {pml}"] = pair_speeds(ranks)
    if test == "messages" and not step.causes:
        return check_rails(step, launcher, results, pml, ranks) or job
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
    exports = [word for name in sorted(os.environ) if name.startswith("UCX_") and name != "UCX_TLS"
               for word in ("-x", name)]
    job = launcher.mpirun(launcher.options.hosts, [*UCX_OPTIONS, *exports], program(launcher, "speed"))
    ranks = judge(step, job, launcher.options.hosts)
    if not step.causes:
        step.notes.append(f"{amount(ranks.total('verified_bytes'))} were checked, and UCX was allowed only RDMA")
        results.speeds["UCX"] = pair_speeds(ranks)
    elif not ranks.failures:
        step.outcome = Outcome.NOT_MEASURED
        step.notes, step.causes = [f"UCX did not run over RDMA: {step.causes[0]}"], []
    return job
