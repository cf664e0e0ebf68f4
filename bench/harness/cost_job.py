"""A job of bench/programs/cost, which sleeps until it is given a cell."""

import json
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from types import TracebackType

from harness.grid import SIZES, Cell
from harness.place import Place


class JobFailed(Exception):
    pass


class CostJob:
    """Rank 0 is alone on its host, unless the job is local. `counter` is a command under which that rank runs."""

    def __init__(
        self,
        place: Place,
        options: str,
        level: str,
        neighbours: int,
        *,
        counter: Sequence[str] = (),
        simulator_options: Sequence[str] = (),
        is_timed: bool = False,
        is_local: bool = False,
    ) -> None:
        command = [*place.simulator(*simulator_options), "timeout", "1800" if place.is_emulated else "600"]
        command += [*place.launcher(), "--bind-to", "none", *options.split(), "--mca", "mpi_yield_when_idle", "0"]
        first, second = place.hosts
        hosts = f"{first}:{neighbours + 1}" if is_local else f"{first}:1,{second}:{neighbours}"
        command += ["-H", hosts, "-n", str(neighbours + 1)]
        # Not as two applications, on which the mpirun of 5.0.7 crashes.
        script = f'if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then exec {shlex.join(counter)} "$@"; fi; exec "$@"'
        command += ["sh", "-c", script, "sh", place.program("cost"), place.cue_address(), level]
        command += ["timed"] * is_timed + ["quiet-host"] * place.is_emulated
        self._place = place
        self._log = tempfile.TemporaryFile("w+", errors="replace")
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, bufsize=0
        )

    def __enter__(self) -> "CostJob":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        self._process.communicate()
        if self._process.returncode != 0 and kind is None:
            raise self._failure()

    def take(self, cell: Cell, rounds: int) -> dict[str, float]:
        """The figures of one send plus one receive."""
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(f"{cell.pattern} {cell.size} {rounds}\n".encode())
        except BrokenPipeError:
            raise self._failure() from None
        for line in self._process.stdout:  # UCX logs here too
            if line.startswith(b"{"):
                figures: dict[str, float] = json.loads(line)
                return figures
            self._log.write(line.decode(errors="replace"))
        raise self._failure()

    def warm_up(self, first: Cell) -> None:
        """Lets every pool grow and every queue wrap, so that the first cell is no dearer than a later one."""
        for size in (SIZES[-1], SIZES[0]):
            self.take(first._replace(size=size), self._place.rounds(first))

    def _failure(self) -> JobFailed:
        status = self._process.wait()
        self._log.seek(0)
        return JobFailed(f"status {status}: {' '.join(self._log.read().replace('--', '').split())[:600]}")
