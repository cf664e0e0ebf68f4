"""Runs jobs within the run's time limit, and leaves none of their processes behind."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Optional

from btl_rdma_accept.installation import Installation
from btl_rdma_accept.options import Options

# After SIGTERM, mpirun has this long to end its ranks.
GRACE_SECONDS = 5
LEAST_SECONDS = 3
# Enough for the tools' JSON from thousands of hosts. A job that prints more has run wild, and is ended.
MOST_OUTPUT_BYTES = 64 << 20
LONGEST_LINE = 1000
# mpirun --tag-output writes "[1,0]<stdout>:" in Open MPI 4.1, and later releases add a space.
TAG = r"\[[\w.@-]+,(\d+)\]<std(?:out|err)>:"
# The lines in which a host describes itself begin with this.
HOST_LINE = "host:"


@dataclass(frozen=True)
class Job:
    command: list[str]
    status: Optional[int]  # None if it had to be ended
    seconds: float
    stdout: str
    stderr: str

    def output_by_rank(self) -> dict[int, str]:
        lines = defaultdict(list)
        for rank, line in whole_lines(self.stdout):
            if rank is not None:
                lines[rank].append(f"{line}\n")
        return {rank: "".join(lines[rank]) for rank in sorted(lines)}

    def complaints(self) -> str:
        """All that was printed but the JSON. UCX prints its errors to stdout, and they explain those that follow."""
        lines = [line for stream in (self.stdout, self.stderr) for line in whole_lines(stream)]
        return "\n".join(shortened(line if rank is None else f"rank {rank}: {line}") for rank, line in lines
                         if line.strip("- \t") and not line.startswith(('{"', HOST_LINE)))


def whole_lines(stream: str) -> Iterator[tuple[Optional[int], str]]:
    """Each line with its rank, which is None for mpirun's own.

    mpirun may cut one rank's line in two, and put another rank's in between.
    """
    begun: dict[Optional[int], list[str]] = defaultdict(list)
    is_spaced = all(space for _, space in re.findall(f"{TAG}( ?)", stream))
    pieces = re.split(TAG + " " * is_spaced, stream)
    for tag, piece in zip([None, *pieces[1::2]], pieces[::2]):
        rank = None if tag is None else int(tag)
        *ends, rest = piece.split("\n")
        for end in ends:
            yield rank, "".join([*begun.pop(rank, []), end])
            rank = None  # A tag holds for one line.
        if rest:
            begun[rank].append(rest)
    yield from ((rank, "".join(parts)) for rank, parts in begun.items())


def shortened(line: str) -> str:
    """It is cut between words, since half of a name could no longer be recognised and left out."""
    return line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE].rpartition(" ")[0] + " ..."


def mca(**parameters: object) -> list[str]:
    return [word for name, value in parameters.items() for word in ("--mca", name, str(value))]


def text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read(MOST_OUTPUT_BYTES).decode(errors="replace")


def end_session(process: "subprocess.Popen[bytes]") -> None:
    """mpirun puts each rank in a process group of its own, but all stay in the session that it was started in.

    On the other hosts, Open MPI's daemons end their ranks once they have lost mpirun.
    """
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getsid(pid) == process.pid:
                os.kill(pid, signal.SIGKILL)
    process.poll()


class Launcher:
    def __init__(self, installation: Installation, options: Options) -> None:
        self.installation, self.options = installation, options
        self.deadline = time.monotonic() + options.time_limit
        self.step_deadline = self.deadline
        self.signal: Optional[signal.Signals] = None
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self.note_signal)

    def note_signal(self, number: int, _frame: object) -> None:
        self.signal = signal.Signals(number)

    def begin_step(self, shares: int, later_steps: int) -> bool:
        """Sets the step's deadline, which leaves each later step a share. Returns false if no time is left."""
        left = self.deadline - time.monotonic() - GRACE_SECONDS
        self.step_deadline = time.monotonic() + min(left, max(LEAST_SECONDS, left * shares / (shares + later_steps)))
        return left >= LEAST_SECONDS

    def mpirun(self, hosts: list[str], options: Sequence[str], program: Sequence[object]) -> Job:
        """Starts one rank on each host."""
        # Unless the output is raw, Open MPI 5.0.7 joins the start of one rank's line to a line of another.
        tagged = ["--tag-output"] if self.installation.open_mpi_series == "4" else ["--output", "tag:raw"]
        return self.run([
            self.installation.mpirun, "--host", ",".join(hosts), "-n", len(hosts), "--map-by", "ppr:1:node",
            *tagged, *options, *self.options.mpirun_options, *program])

    def environment(self) -> dict[str, str]:
        path = os.pathsep.join([str(self.installation.open_mpi_tools), os.getenv("PATH", os.defpath)])
        # If this program is killed, mpirun still ends the job.
        backstop = round(self.step_deadline - time.monotonic()) + 2 * GRACE_SECONDS
        return {**os.environ, **self.installation.settings(), "PATH": path, "MPIEXEC_TIMEOUT": str(backstop)}

    def run(self, words: Sequence[object]) -> Job:
        command, start = [str(word) for word in words], time.monotonic()
        # Files, and not pipes, which a stray process could hold open.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            try:
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr,
                                           env=self.environment(), start_new_session=True)
            except OSError as error:
                return Job(command, 127, 0, "", f"cannot start {command[0]}: {error.strerror}")
            try:
                while (process.poll() is None and not self.signal and time.monotonic() < self.step_deadline
                       and sum(os.fstat(file.fileno()).st_size for file in (stdout, stderr)) < MOST_OUTPUT_BYTES):
                    time.sleep(0.05)
                status = process.poll()
            finally:
                end_session(process)
            return Job(command, status, time.monotonic() - start, text_of(stdout), text_of(stderr))
