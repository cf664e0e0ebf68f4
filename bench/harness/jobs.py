"""Long-lived jobs of bench/programs/turns, which sleep until they are given a turn."""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from harness.place import Place


class Job:
    def __init__(self, name: str, place: Place, launcher: list[str], ranks: int, threads: bool = False) -> None:
        self.name = name
        self.failure = ""
        self._log = tempfile.TemporaryFile("w+", errors="replace")
        self._ranks: dict[int, TextIO] = {}
        host = "127.0.0.1" if place.is_simulated else place.hosts[0]
        with socket.create_server((host, 0)) as server:
            command = [*launcher, place.program("turns"), host, str(server.getsockname()[1])] + ["threads"] * threads
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log)
            self._await_ranks(server, ranks)

    def take(self, measure: str, leader: int = 0, follower: int = 1) -> float | None:
        """Seconds; None once the job has failed."""
        if self.failure:
            return None
        try:
            for rank in (follower, leader):
                print(leader, follower, measure, file=self._ranks[rank], flush=True)
            answer = self._ranks[leader].readline()
            self._ranks[follower].readline()
            return float(answer.rpartition("=")[2])
        except (OSError, ValueError) as error:
            self._drop_out(f"it {'hung' if isinstance(error, TimeoutError) else 'ended'} in {measure}")
            return None

    def end(self) -> str:
        """Returns what it printed."""
        for line in self._ranks.values():
            line.close()
        try:
            self._process.wait(1 if self.failure else 10)
        except subprocess.TimeoutExpired:
            self._process.terminate()
            self._process.wait()
        self._log.seek(0)
        return self._log.read()

    def _await_ranks(self, server: socket.socket, ranks: int) -> None:
        server.settimeout(0.5)
        deadline = time.monotonic() + 90
        while len(self._ranks) < ranks:
            if self._process.poll() is not None or time.monotonic() > deadline:
                return self._drop_out("it did not start")
            try:
                connection = server.accept()[0]
            except TimeoutError:
                continue
            with connection:
                connection.settimeout(15)
                line = connection.makefile("rw")
                self._ranks[int(line.readline().split()[1])] = line

    def _drop_out(self, reason: str) -> None:
        self.failure = reason
        said = " ".join(self.end().replace("--", "").split())[:300]
        print(f"  {self.name} dropped out; {reason}: {said}", file=sys.stderr)


@contextmanager
def running(
    place: Place,
    stacks: dict[str, str],
    failures: dict[str, str],
    ranks_per_host: int = 1,
    threads: bool = False,
    is_local: bool = False,
) -> Iterator[dict[str, Job]]:
    """Starts a job for each stack, and at the end notes those that dropped out."""
    jobs: dict[str, Job] = {}
    try:
        for name, options in stacks.items():
            launcher = place.local_mpirun(options) if is_local else place.mpirun(options, ranks_per_host)
            jobs[name] = Job(name, place, launcher, 2 * ranks_per_host, threads)
        yield jobs
    finally:
        for job in jobs.values():
            job.end()
            if job.failure:
                failures[job.name] = job.failure
