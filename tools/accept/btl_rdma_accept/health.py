"""The checks of the hosts and of the links, by btl-rdma-info and btl-rdma-check."""

import json
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable
from typing import Optional

from btl_rdma_accept.hosts import short_name, some_of
from btl_rdma_accept.launcher import HOST_LINE, Job, Launcher, mca
from btl_rdma_accept.results import HostFacts, Json, Results, Step

# It succeeds also on a host that is not ready, since mpirun would otherwise end the other hosts' checks.
HOST_SCRIPT = f'(uname -n; uname -rm; ulimit -Hl; "$0" --json) | sed s/^/{HOST_LINE}/'


def json_object(text: str) -> Optional[Json]:
    try:
        value, _ = json.JSONDecoder().raw_decode(text[text.index("{"):])
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def by_hosts(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """One line for each thing that is said, with the hosts that it is said of."""
    hosts = defaultdict(list)
    for host, text in pairs:
        hosts[text].append(host)
    return [f"{some_of(names)}: {text}" for text, names in hosts.items()]


def why_it_ended(job: Job, silent_hosts: list[str]) -> str:
    """For a job that gave no better account of itself."""
    cause = (f"the job did not finish in {job.seconds:.0f} s, and was ended" if job.status is None
             else f"the job ended with status {job.status}")
    lines = [line.strip() for line in job.complaints().splitlines()]
    # The plugin's and the tools' last words name the host, the port and the cause.
    if own := [line for line in lines if re.search(r"btl_rdma: |btl-rdma-\w+: ", line)]:
        return f"{cause}; it said: {own[-1]}"
    if silent_hosts:
        cause += f"; no result came from {some_of(silent_hosts)}"
    return cause + (f"; it said: {' '.join(lines[:2])}" if lines else "")


def absent(wanted: list[str], present: Iterable[str]) -> list[str]:
    """Nobody can be named if the hosts call themselves by other names than the user does."""
    found = set(map(short_name, present))
    missing = [host for host in wanted if short_name(host) not in found]
    return missing if len(missing) + len(found) == len(wanted) else []


def check_hosts(step: Step, launcher: Launcher, results: Results) -> Job:
    wanted = launcher.options.hosts
    job = launcher.mpirun(wanted, mca(pml="rdma", btl="self,rdma"),
                          ["/bin/sh", "-c", HOST_SCRIPT, launcher.installation.tools / "btl-rdma-info"])
    for text in job.output_by_rank().values():
        lines = [line.removeprefix(HOST_LINE) for line in text.splitlines() if line.startswith(HOST_LINE)]
        if info := json_object("".join(lines[3:])):
            results.hosts.append(HostFacts(name=lines[0], kernel=lines[1], locked_memory=lines[2], info=info))
    for severity, said in ("error", step.causes), ("warning", step.notes):
        said += by_hosts((host.name, f"{severity}: {finding['problem']} (remedy: {finding['remedy']})")
                         for host in results.hosts for finding in host.info["findings"]
                         if finding["severity"] == severity)
    names = [host.name for host in results.hosts]
    if job.status != 0 or len(names) < len(wanted):
        step.causes.append(why_it_ended(job, absent(wanted, names)))
    elif len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        step.causes.append(f"two of the given names lead to the same host: {some_of(repeated)}")
    step.notes.insert(0, f"{sum(host.info['ready'] for host in results.hosts)} of {len(wanted)} hosts are ready")
    return job


def rails_of(links: list[Json], hosts: list[HostFacts]) -> dict[str, set[str]]:
    """The ports of the working links, but for fallbacks: these are much slower, and idle while a rail works."""
    speeds = {(short_name(host.name), port["port"]): port["megabits_per_second"]
              for host in hosts for port in host.info["ports"]}
    pairs = defaultdict(list)
    for link in links:
        ends = [(short_name(link[end]), link[f"{end}_port"]) for end in ("from", "to")]
        pairs[link["from"], link["to"]].append((min(speeds.get(end, 0) for end in ends), ends))
    rails = defaultdict(set)
    for pair in pairs.values():
        fastest = max(speed for speed, _ in pair)
        for host, port in (end for speed, ends in pair if 4 * speed >= fastest for end in ends):
            rails[host].add(port)
    return dict(rails)


def describe_link(link: Json) -> str:
    ends = " to ".join(f"{link[end]} {link.get(f'{end}_port', '')}".strip() for end in ("from", "to"))
    detail = link.get("reason") or f"{link['microseconds']:.1f} us, {link['megabytes_per_second']:.0f} MB/s"
    return f"the link from {ends} is {link['state']}: {detail}"


def describe_verdicts(verdicts: Iterable[Json]) -> list[str]:
    return by_hosts((each["host"], f"{each['verdict']}: {each['reason']}"
                     + (f" (remedy: {each['remedy']})" if each["remedy"] else "")) for each in verdicts)


def check_links(step: Step, launcher: Launcher, results: Results) -> Job:
    job = launcher.mpirun(launcher.options.hosts, [],
                          [launcher.installation.tools / "btl-rdma-check", "--strict", "--json"])
    report = json_object(job.output_by_rank().get(0, ""))
    if not report:
        step.causes.append(why_it_ended(job, []))
        return job
    working = [link for link in report["links"] if link["state"] != "broken"]
    results.rails = rails_of(working, results.hosts)
    step.notes.append(f"links checked: {len(report['links'])}, broken: {report['broken']}, slow: {report['slow']}")
    if working:
        latency, bandwidth = (statistics.median(link[key] for link in working)
                              for key in ("microseconds", "megabytes_per_second"))
        step.notes.append(f"the median link has a round trip of {latency:.1f} us and {bandwidth:.0f} MB/s")
    step.notes += describe_verdicts(each for each in report["verdicts"]
                                    if each["verdict"] != "ok" and not each["fails"])
    step.notes += report["notes"]
    if job.status != 0:
        step.causes += describe_verdicts(each for each in report["verdicts"] if each["fails"])
        step.causes += [describe_link(link) for link in report["links"] if link["state"] != "good"]
        step.causes = step.causes or [why_it_ended(job, [])]
    return job
