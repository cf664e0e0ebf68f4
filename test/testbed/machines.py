"""The machines that run commands: this one, the Debian 13 root, and the emulated host n1.

pytest itself always runs on this machine. It shares a directory with the others, under the same path.
"""

import shlex
import shutil
import subprocess
import tempfile
import threading
import warnings
from pathlib import Path

from testbed.process import Hang, Process, wait_until
from testbed.settings import BUILDS, SOURCE

VM = SOURCE / "test/vm"


class LocalProcess(Process):
    def __init__(self, command: list[str], seconds: int, log: Path) -> None:
        super().__init__(command, seconds, log)
        with log.open("ab") as output:
            self.child = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def status(self) -> int | None:
        status = self.child.poll()
        return 128 - status if status is not None and status < 0 else status

    def terminate(self) -> None:
        self.child.terminate()


class Machine:
    """This machine."""

    def __init__(self, parent: Path | None = None) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="btl-rdma-", dir=parent))
        self.directory.chmod(0o755)
        self.processes: list[Process] = []
        self.started = 0
        self.lock = threading.Lock()

    def start(self, command: list[str], seconds: int) -> Process:
        with self.lock:
            self.started += 1
            self.processes.append(self.spawn(command, seconds, self.directory / f"{self.started}.out"))
            return self.processes[-1]

    def spawn(self, command: list[str], seconds: int, log: Path) -> Process:
        return LocalProcess(command, seconds, log)

    def stop_processes(self, keep: int = 0) -> None:
        """Ends the commands that still run, except the first `keep`."""
        ending, self.processes[keep:] = self.processes[keep:], []
        for process in ending:
            process.stop()

    def close(self) -> None:
        try:
            self.stop_processes()
        finally:
            self.shut_down()
            shutil.rmtree(self.directory, ignore_errors=True)

    def shut_down(self) -> None:
        """This machine stays up."""


class ServedProcess(Process):
    def __init__(self, machine: "ServedMachine", command: list[str], seconds: int, log: Path) -> None:
        super().__init__(command, seconds, log)
        self.machine = machine
        # The rename keeps the server from reading half a request.
        log.with_suffix(".new").write_text(f"exec {shlex.join(self.command)}\n")
        log.with_suffix(".new").rename(log.with_suffix(".sh"))

    def number_in(self, suffix: str) -> int | None:
        path = self.log.with_suffix(suffix)
        text = path.read_text() if path.exists() else ""
        if text.endswith("\n"):
            return int(text)
        self.machine.check_is_up()
        return None

    def status(self) -> int | None:
        return self.number_in(".status")

    def terminate(self) -> None:
        wait_until(lambda: self.number_in(".pid"), 60, f"the start of {self.title}")
        self.machine.start(["bash", "-c", f"kill {self.number_in('.pid')}"], 60).wait(show=False)


class ServedMachine(Machine):
    """A machine in which test/vm/serve runs the commands."""

    server: "subprocess.Popen[bytes]"

    def launch(self, *command: str | Path) -> None:
        # The server must not outlive a pytest that is killed.
        tied = ["setpriv", "--pdeathsig", "TERM", *map(str, command)]
        with (self.directory / "server.log").open("ab") as log:
            self.server = subprocess.Popen(tied, cwd=SOURCE, stdin=subprocess.PIPE, stdout=log, stderr=log)

    def check_is_up(self) -> None:
        if self.server.poll() is not None:
            raise RuntimeError(f"the machine has stopped:\n{self.server_log()}")

    def server_log(self) -> str:
        return (self.directory / "server.log").read_text(errors="replace")

    def has_made(self, name: str) -> bool:
        self.check_is_up()
        return (self.directory / name).exists()

    def wait_until_ready(self) -> None:
        wait_until(lambda: self.has_made("ready"), 600, "the machine to start")

    def spawn(self, command: list[str], seconds: int, log: Path) -> Process:
        self.wait_until_ready()
        return ServedProcess(self, command, seconds, log)

    def stop_processes(self, keep: int = 0) -> None:
        try:
            if self.server.poll() is None:
                super().stop_processes(keep)
        except Hang:
            # The machine no longer answers. Ending it lets the remaining tests fail at once.
            self.server.terminate()
            raise

    def shut_down(self) -> None:
        (self.directory / "end").touch()
        try:
            self.server.communicate(timeout=60 if (self.directory / "ready").exists() else 0)
        except subprocess.TimeoutExpired:
            self.server.terminate()
            self.server.wait()


class Debian13(ServedMachine):
    """The root that has Open MPI 5.0. Of this machine's files it sees only the source and the builds."""

    def __init__(self) -> None:
        super().__init__(BUILDS)
        self.launch(VM / "debian13", VM / "serve", self.directory)


class EmulatedHosts(ServedMachine):
    """Host n1 of two QEMU guests, which reaches n2 by the command `remote`."""

    LIFETIME_SECONDS = 7 * 24 * 3600

    def __init__(self, series: str) -> None:
        super().__init__()
        # What the guests have at present, so that a test which changes nothing costs no reset.
        self.devices, self.is_rewired = "none", False
        directory = shlex.quote(str(self.directory))
        share = f"mkdir -p {directory} && mount --bind /out {directory}"
        serve = f"{shlex.quote(str(VM / 'serve'))} {directory} < <(sleep infinity)"
        self.launch(VM / "run", "-s", series, "-d", "none", "-t", str(self.LIFETIME_SECONDS), "-o", self.directory,
                    f"{share} && remote n2 {shlex.quote(share)} && {serve}")

    def wait_until_ready(self) -> None:
        # Until QEMU makes its console, test/vm/run may be waiting for the hosts of another run to finish.
        wait_until(lambda: self.has_made("console1"), self.LIFETIME_SECONDS, "the turn to boot")
        super().wait_until_ready()

    def shut_down(self) -> None:
        super().shut_down()
        if log := self.server_log():
            warnings.warn(f"test/vm/run said:\n{log}")
