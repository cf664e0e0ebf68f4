"""A running command, here or on another machine. Each has a time limit."""

import shlex
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from testbed.result import Result

# The time between SIGTERM and SIGKILL for a command that has outlasted its limit.
GRACE_SECONDS = 10


class Hang(Exception):
    """Something has outlasted its time limit. As an exception, it cannot pass for a job that was meant to fail."""


def wait_until(condition: Callable[[], object], seconds: float, what: str, interval: float = 0.02) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise Hang(f"waited {seconds} s in vain for {what}")
        time.sleep(interval)


class Process(ABC):
    def __init__(self, command: list[str], seconds: int, log: Path) -> None:
        self.command = ["timeout", "-k", str(GRACE_SECONDS), str(seconds), *command]
        self.title = shlex.join(command)
        self.limit = seconds
        # A file and not a pipe, which a process that is left behind would keep open.
        self.log = log
        self.started = time.monotonic()

    @abstractmethod
    def status(self) -> int | None:
        """None while it runs. A death by a signal gives 128 plus its number, as in a shell."""

    @abstractmethod
    def terminate(self) -> None:
        """Sends SIGTERM to `timeout`, which passes it on to the command's process group."""

    def is_running(self) -> bool:
        return self.status() is None

    def output(self) -> str:
        return self.log.read_text(errors="replace").replace("\0", "") if self.log.exists() else ""

    def result(self) -> Result:
        return Result(self.status() or 0, self.output(), time.monotonic() - self.started)

    def wait(self, show: bool = True) -> Result:
        """What is printed here is captured by pytest, and shown if the test fails."""
        # The limit is kept by `timeout`, so this one is reached only if the machine itself has stopped.
        wait_until(lambda: not self.is_running(), self.limit + 12 * GRACE_SECONDS, self.title)
        result = self.result()
        if show:
            print(f"$ {self.title}\n{result.excerpt()}")
        if result.status in (124, 137) and result.seconds >= self.limit:
            raise Hang(f"ended at its limit of {self.limit} s: {self.title}")
        return result

    def stop(self) -> None:
        if self.is_running():
            self.terminate()
            wait_until(lambda: not self.is_running(), 6 * GRACE_SECONDS, f"the end of {self.title}")
            print(f"$ {self.title}\n{self.result().excerpt()}, stopped by the test")
