"""Takes the steps in turn, and writes the report whatever becomes of them."""

import contextlib
import os
import socket
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Optional

from btl_rdma_accept.anonymous import Anonymiser, own_names
from btl_rdma_accept.health import check_hosts, check_links
from btl_rdma_accept.installation import Installation
from btl_rdma_accept.launcher import Job, Launcher
from btl_rdma_accept.options import Options, parse_options
from btl_rdma_accept.report import Report
from btl_rdma_accept.results import Outcome, Results, Step
from btl_rdma_accept.workload import measure_ucx, test_plugin

Action = Callable[[Step, Launcher, Results], Optional[Job]]
PLAN: dict[str, Action] = {
    "hosts": check_hosts,
    "links": check_links,
    **{f"{test}, pml {pml}": partial(test_plugin, test, pml)
       for test in ("messages", "windows", "recovery", "speed") for pml in ("rdma", "ob1")},
    "speed, UCX": measure_ucx,
}
# Steps seldom hang, so each may take several times its share of the time. The links take longest, with many rails.
USUAL_SHARES = 3
SHARES = {"links": 8}


def say(text: str) -> None:
    """The file is still written if the terminal or the pipe has gone."""
    with contextlib.suppress(OSError):
        os.write(sys.stdout.fileno(), f"{text}\n".encode(errors="replace"))


def take_step(step: Step, launcher: Launcher, results: Results) -> None:
    start = time.monotonic()
    try:
        job = PLAN[step.name](step, launcher, results)
    except KeyError as error:
        job = None
        step.causes.append(f"a job's results lack {error}; install the same version of the plugin on every host")
    step.seconds = time.monotonic() - start
    if job:
        step.command, step.output = job.command, job.complaints()
    if launcher.signal and job and job.status is None:
        step.outcome, step.causes, step.notes = Outcome.NOT_RUN, [], []
    elif step.outcome is Outcome.NOT_RUN:
        step.outcome = Outcome.FAILED if step.causes else Outcome.PASSED


def take_steps(launcher: Launcher) -> Results:
    results, start = Results([Step(name) for name in PLAN]), time.monotonic()
    for index, step in enumerate(results.steps):
        if not launcher.begin_step(SHARES.get(step.name, USUAL_SHARES), len(PLAN) - index - 1):
            results.cut_short_by = "the time limit was reached"
            break
        take_step(step, launcher, results)
        say(f"[{index + 1:2}/{len(PLAN)}] {step.name}: {step.outcome.value} ({step.seconds:.0f} s)")
        if launcher.signal:
            results.cut_short_by = f"the run was interrupted by {launcher.signal.name}"
            break
        if PLAN[step.name] is check_hosts and step.causes:
            results.cut_short_by = "all hosts must be ready first"
            break
    results.seconds = time.monotonic() - start
    return results


def anonymiser_for(options: Options, results: Results) -> Anonymiser:
    others = [os.getenv(name, "") for name in ("SLURM_SUBMIT_HOST", "SLURM_CLUSTER_NAME")]
    hosts = [*options.hosts, *(host.name for host in results.hosts), socket.gethostname(), *filter(None, others)]
    return Anonymiser(hosts, *own_names())


def main(installation: Installation) -> int:
    options = parse_options(sys.argv[1:], installation.version)
    try:
        # A file that cannot be written is found out now. An older report stays until the new one is ready.
        options.output.open("a" if options.may_overwrite else "x").close()
    except OSError as error:
        print(f"btl-rdma-accept: cannot write {options.output}: {error.strerror}; name another file with --output",
              file=sys.stderr)
        return 2
    say(f"Testing {len(options.hosts)} hosts, for at most {options.time_limit:.0f} s.")
    launcher = Launcher(installation, options)
    results = take_steps(launcher)
    on_screen = Report(results, options, installation)
    say("\n".join([*on_screen.speed(), "", *on_screen.verdict()]))
    anonymiser = anonymiser_for(options, results) if options.anonymous else None
    text = Report(results, options, installation, anonymiser).whole()
    try:
        options.output.write_text(text, encoding="utf-8")
    except OSError as error:
        print(f"btl-rdma-accept: cannot write {options.output}: {error.strerror}. The report follows.\n\n{text}",
              file=sys.stderr)
        return 2
    say(f"The report is in {options.output}")
    return 128 + launcher.signal if launcher.signal else int(not results.passed)
