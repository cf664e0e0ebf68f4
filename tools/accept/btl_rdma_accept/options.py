"""The command line."""

import argparse
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from btl_rdma_accept.hosts import MOST_HOSTS, BadHosts, distinct, parse_hosts, read_host_file

DESCRIPTION = """Tests the plugin on two or more hosts, and writes one file to read and to send back.
It checks the hosts and the links, runs verified message, window and recovery tests with both PMLs, and measures the
speed beside UCX. Run it by itself, and not under mpirun or srun. In a Slurm allocation it needs no list of hosts."""
EPILOG = "Exit status: 0 if the run passed, 1 if it failed, 2 if it could not begin."
TIME_LIMIT = 570.0
DURATION = 10.0
# A test needs room within its share of the time limit, also for starting its job.
LEAST_DURATIONS_IN_LIMIT = 20
OWN_PARAMETERS = ("pml", "btl", "osc", "btl_rdma_required")
OWN_OPTIONS = ("H", "host", "hostfile", "machinefile", "n", "np", "c", "N", "npernode", "pernode", "map-by",
               "output", "tag-output", "output-filename", "xml", "merge-stderr-to-stdout",
               "timestamp-output")


@dataclass(frozen=True)
class Options:
    hosts: list[str]
    output: Path
    may_overwrite: bool
    anonymous: bool
    duration: float
    time_limit: float
    mpirun_options: list[str]


def seconds(text: str) -> float:
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) *(|s|secs?|seconds?|m|mins?|minutes?|h|hours?)",
                         text.strip().lower())
    if not match or float(match[1]) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time; write it like 90, 90s or 5m")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2][:1], 1)


def make_parser(version: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="btl-rdma-accept", description=DESCRIPTION, epilog=EPILOG, allow_abbrev=False,
                                     usage="%(prog)s [-H HOSTS | --hostfile FILE] [OPTION...] [-- MPIRUN-OPTION...]")
    add = parser.add_argument
    add("-H", "--hosts", "--host", action="extend", nargs="+", default=[], metavar="HOSTS",
        help="the hosts, such as n1,n2 or 'n[1-4]'")
    add("--hostfile", "--machinefile", action="append", default=[], type=Path, metavar="FILE",
        help="a file that lists the hosts")
    add("-o", "--output", type=Path, metavar="FILE", help="the file to write (btl-rdma-accept-DATE-TIME.txt)")
    add("--anonymous", action="store_true", help="leave host names, addresses and user names out of the file")
    add("--duration", type=seconds, metavar="TIME", help=f"how long each test moves data ({DURATION:.0f}s)")
    add("--time-limit", type=seconds, default=TIME_LIMIT, metavar="TIME",
        help=f"the most that the whole run may take, such as 5m ({TIME_LIMIT:.0f}s)")
    add("--mca", action="append", nargs=2, default=[], metavar=("NAME", "VALUE"), help="passed on to every job")
    add("-x", action="append", default=[], metavar="NAME[=VALUE]", help="a variable to pass on to every job")
    add("--version", action="version", version=f"%(prog)s {version}")
    return parser


def choose_hosts(lists: list[str], files: list[Path]) -> list[str]:
    if not lists and not files:
        lists = [os.getenv("SLURM_JOB_NODELIST") or os.getenv("SLURM_NODELIST") or ""]
        if not lists[0]:
            raise BadHosts("name two or more hosts with -H n1,n2 or --hostfile FILE, or run it in a Slurm allocation")
    hosts = distinct([*(name for text in lists for name in parse_hosts(text)),
                      *(name for path in files for name in read_host_file(path))])
    if not 2 <= len(hosts) <= MOST_HOSTS:
        raise BadHosts(f"it needs from 2 to {MOST_HOSTS} different hosts, and was given {len(hosts)}")
    return hosts


def clashes(mpirun_options: list[str]) -> list[str]:
    """The words that would change what is tested, where it runs, or how its output arrives."""
    return [word for before, word in zip(["", *mpirun_options], mpirun_options)
            if (word in OWN_PARAMETERS and re.fullmatch("--?(g|o)?mca", before))
            or (before == "-x" and word.partition("=")[0] == "UCX_TLS")
            or (word.startswith("-") and word.lstrip("-").partition("=")[0] in OWN_OPTIONS)]


def is_one_of_many_tasks() -> bool:
    return "OMPI_COMM_WORLD_RANK" in os.environ or os.getenv("SLURM_STEP_NUM_TASKS", "1") != "1" and not os.isatty(0)


def parse_options(words: list[str], version: str) -> Options:
    parser = make_parser(version)
    end = words.index("--") if "--" in words else len(words)
    given, unknown = parser.parse_known_args(words[:end])
    if unknown:
        parser.error(f"{unknown[0]!r} is not known; hosts follow -H, and options for mpirun follow --")
    if is_one_of_many_tasks():
        parser.error("run it once, and not under mpirun or srun, since it starts its own jobs")
    passed_on = [*(word for pair in given.mca for word in ("--mca", *pair)),
                 *(word for variable in given.x for word in ("-x", variable)), *words[end + 1:]]
    for word in clashes(passed_on):
        parser.error(f"{word} cannot be passed on to mpirun, since the run sets it for each job")
    longest = given.time_limit / LEAST_DURATIONS_IN_LIMIT
    if given.duration and given.duration > longest:
        parser.error(f"that --duration needs a --time-limit of {given.duration * LEAST_DURATIONS_IN_LIMIT:g}s or more")
    try:
        hosts = choose_hosts(given.hosts, given.hostfile)
    except BadHosts as error:
        parser.error(str(error))
    return Options(hosts=hosts, output=given.output or Path(time.strftime("btl-rdma-accept-%Y%m%d-%H%M%S.txt")),
                   may_overwrite=given.output is not None, anonymous=given.anonymous,
                   duration=given.duration or min(DURATION, longest / 2), time_limit=given.time_limit,
                   mpirun_options=passed_on)
