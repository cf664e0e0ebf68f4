"""Long-lived jobs of bench/programs/turns, which sleep until they are given a turn."""

import os
import select
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from harness.place import Place


class Job:
    def __init__(self, name: str, command: list[str], ranks: int) -> None:
        self.name = name
        self.failure = ""
        self._unread = b""
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, bufsize=0
        )
        self._await_lines("ready", ranks, 180)

    def take(self, measure: str, leader: int = 0, follower: int = 1) -> float | None:
        """Seconds; None once the job has failed."""
        self._write(f"{leader} {follower} {measure}")
        times = [line.rpartition("=")[2] for line in self._await_lines("done", 2, 40) if "=" in line]
        return float(times[0]) if times else None

    def end(self) -> None:
        self._write("end")
        try:
            self._process.wait(0 if self.failure else 10)
        except subprocess.TimeoutExpired:
            self._process.terminate()
            self._process.wait()

    def _write(self, line: str) -> None:
        assert self._process.stdin is not None
        if not self.failure and self._process.poll() is None:
            self._process.stdin.write(f"{line}\n".encode())

    def _await_lines(self, start: str, count: int, seconds: int) -> list[str]:
        assert self._process.stdout is not None
        pipe = self._process.stdout.fileno()
        wanted: list[str] = []
        others: list[str] = []
        while len(wanted) < count and not self.failure:
            block = os.read(pipe, 65536) if select.select([pipe], [], [], seconds)[0] else None
            *lines, self._unread = (self._unread + (block or b"")).split(b"\n")
            for line in (line.decode(errors="replace") for line in lines):
                (wanted if line.startswith(start) else others).append(line)
            if not block:
                said = " ".join(line.strip() for line in others if line.strip("- "))[:200]
                self.failure = ("it hung" if block is None else "it ended") + (f": {said}" if said else "")
                print(f"  {self.name} dropped out; {self.failure}", file=sys.stderr)
                self.end()
        return [] if self.failure else wanted


@contextmanager
def running(
    place: Place, stacks: dict[str, str], failures: dict[str, str], ranks_per_host: int = 1, threads: bool = False
) -> Iterator[dict[str, Job]]:
    """Starts a job for each stack, and at the end notes those that dropped out."""
    jobs: dict[str, Job] = {}
    try:
        for name, options in stacks.items():
            command = place.mpirun(f"{options} --stdin all", ranks_per_host) + [place.program("turns")]
            jobs[name] = Job(name, command + ["threads"] * threads, 2 * ranks_per_host)
        yield jobs
    finally:
        for job in jobs.values():
            job.end()
            if job.failure:
                failures[job.name] = job.failure
