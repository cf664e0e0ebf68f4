"""The file that a run leaves. It is plain text, with the verdict first."""

import os
import re
import shlex
import statistics
import textwrap
import time
from collections import defaultdict
from typing import Optional

from btl_rdma_accept.anonymous import Anonymiser
from btl_rdma_accept.hosts import some_of
from btl_rdma_accept.installation import Installation
from btl_rdma_accept.options import Options
from btl_rdma_accept.results import HostFacts, Json, Outcome, Results, Step

WIDTH = 110
MOST_CAUSES = 20
MOST_GROUPS = 40
MOST_OUTPUT_LINES = 120
MOST_HOSTS_IN_A_COMMAND = 8


def printable(text: str) -> str:
    """What a job has printed must not steer the reader's terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else " "
                   for letter in re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text))


def at_most(lines: list[str], count: int) -> list[str]:
    return lines if len(lines) <= count else [*lines[:count], f"and {len(lines) - count} more"]


def wrapped(text: str, indent: int, bullet: str = "") -> str:
    return textwrap.fill(text, WIDTH, initial_indent=" " * indent + bullet, subsequent_indent=" " * (indent + 2),
                         break_long_words=False, break_on_hyphens=False)


def heading(title: str) -> list[str]:
    return ["", title, "-" * len(title)]


class Report:
    """All text that comes from the site goes through `text` or `version`."""

    def __init__(self, results: Results, options: Options, installation: Installation,
                 anonymiser: Optional[Anonymiser] = None) -> None:
        self.results, self.options, self.installation, self.anonymiser = results, options, installation, anonymiser

    def text(self, text: str) -> str:
        return self.anonymiser.text(printable(text)) if self.anonymiser else printable(text)

    def version(self, text: object) -> str:
        shown = printable(str(text or "unknown"))
        return self.anonymiser.version(shown) if self.anonymiser else shown

    def verdict(self) -> list[str]:
        results = self.results
        scope = f"{len(self.options.hosts)} hosts, in {results.seconds:.0f} s"
        if results.passed:
            return [f"PASSED: the acceptance run passed on {scope}."]
        lines = [f"FAILED: the acceptance run failed on {scope}."]
        for step in results.steps:
            lines += [f"  {step.name}: {self.text(cause)}" for cause in at_most(step.causes, 3)]
        if skipped := sum(step.outcome is Outcome.NOT_RUN for step in results.steps):
            lines.append(f"  {skipped} of {len(results.steps)} steps did not run to their end: {results.cut_short_by}")
        return lines

    def overview(self) -> list[str]:
        return ["", *(f"  {step.name:<22}{step.outcome.value:<14}{f'{step.seconds:5.1f} s' if step.command else ''}"
                      .rstrip() for step in self.results.steps)]

    def versions(self) -> list[str]:
        lines = [*heading("Versions and settings"),
                 f"  date: {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime())}",
                 f"  btl-rdma-accept: {self.installation.version}",
                 f"  run as: {'root' if os.geteuid() == 0 else 'an ordinary user'}"]
        if self.results.ucx_version:
            lines.append(f"  UCX: {self.results.ucx_version}")
        settings = {**os.environ, **self.installation.settings()}
        lines += [f"  {self.text(f'{name}={value}')}" for name, value in sorted(settings.items())
                  if re.match("OMPI_MCA_(.*component_path|btl_rdma_|pml_rdma_|osc_rdma_)|UCX_", name)]
        return [*lines, wrapped(f"HOSTS: {self.text(', '.join(self.options.hosts))}", 2)]

    def port(self, port: Json) -> str:
        use = f"data path {port['data_path']}" if port["used"] else f"not used: {port['reason']}"
        return (f"{self.text(port['port'])}: {port['kind']}, {port['state']}, {port['megabits_per_second']} Mbit/s,"
                f" MTU {port['mtu']}, firmware {self.version(port.get('firmware'))}, {self.text(use)}")

    def host(self, host: HostFacts) -> tuple[str, ...]:
        limit = f"{host.locked_memory} KiB" if host.locked_memory.isdigit() else host.locked_memory
        return (f"btl-rdma {self.version(host.info['version'])}, Open MPI {self.version(host.info['open_mpi'])},"
                f" Linux {self.version(host.kernel)}, locked memory {self.version(limit)}",
                *map(self.port, host.info["ports"]))

    def hosts(self) -> list[str]:
        """Hosts that are alike share an entry, so that the odd one stands out."""
        groups = defaultdict(list)
        for host in self.results.hosts:
            groups[self.host(host)].append(host.name)
        entries = ["\n".join([wrapped(self.text(some_of(names)), 2), *(wrapped(line, 4) for line in lines)])
                   for lines, names in sorted(groups.items(), key=lambda group: -len(group[1]))]
        return [*heading("Hosts and adapters"), *at_most(entries, MOST_GROUPS)] if entries else []

    def speed(self) -> list[str]:
        if not self.results.speeds:
            return []
        lines = [*heading("Speed"), "  These figures are not judged. Each is the median over the pairs of hosts.", "",
                 f"  {'':<10}{'latency of 8 B':>18}{'bandwidth of 1 MiB':>22}{'messages of 8 B':>20}"]
        for stack, pairs in self.results.speeds.items():
            latency = statistics.median(pair.microseconds for pair in pairs)
            bandwidth = statistics.median(pair.megabytes_per_second for pair in pairs)
            rate = statistics.median(pair.messages_per_second for pair in pairs)
            lines.append(f"  {stack:<10}{latency:>15,.2f} us{bandwidth:>17,.1f} MB/s{rate:>17,.0f} /s")
        for stack, pairs in self.results.speeds.items():
            if len(pairs) > 1:
                worst = min(pairs, key=lambda pair: pair.megabytes_per_second)
                lines.append(f"  With {stack}, the least bandwidth was {worst.megabytes_per_second:,.1f} MB/s,"
                             f" between {self.text(' and '.join(worst.hosts))}.")
        return lines

    def command(self, step: Step) -> str:
        hosts = self.options.hosts
        long_list = ",".join(hosts) if len(hosts) > MOST_HOSTS_IN_A_COMMAND else None
        return " ".join("HOSTS" if word == long_list else shlex.quote(self.text(word)) for word in step.command)

    def step(self, step: Step) -> list[str]:
        if not (step.command or step.notes or step.causes):
            return []
        lines = heading(f"{step.name}: {step.outcome.value}" + (f", {step.seconds:.1f} s" if step.command else ""))
        lines += [wrapped(self.text(line), 2, "- ")
                  for line in [*at_most(step.causes, MOST_CAUSES), *at_most(step.notes, MOST_CAUSES)]]
        if step.command:
            lines.append(f"  $ {self.command(step)}")
        output = step.output.splitlines() if step.outcome is not Outcome.PASSED else []
        if len(output) > MOST_OUTPUT_LINES:
            half = MOST_OUTPUT_LINES // 2
            output[half:-half] = [f"({len(output) - MOST_OUTPUT_LINES} lines are left out)"]
        return lines + [f"  | {self.text(line)}" for line in output]

    def whole(self) -> str:
        steps = [line for step in self.results.steps for line in self.step(step)]
        lines = [*self.verdict(), *self.overview(), *self.versions(), *self.hosts(), *self.speed(), *steps]
        return "\n".join(lines) + "\n"
