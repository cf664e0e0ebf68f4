"""A job that a test acts on while it runs."""

from typing import Any

from testbed.host import Host
from testbed.process import wait_until
from testbed.result import Result


class ScriptedJob:
    """Runs a case of test/mpi/script_cases.cpp. Once this object exists, the case is under way."""

    def __init__(self, host: Host, case: str, **settings: Any) -> None:
        self.signals = host.new_directory()
        self.process = host.start_cases("--signals", self.signals, "--limit", 300, case, **settings)
        has_begun = (self.signals / "1.0").exists
        wait_until(lambda: has_begun() or not self.process.is_running(), host.seconds, f"{case} to begin")
        if not has_begun():
            raise RuntimeError(f"{case} never began:\n{self.process.wait(show=False).excerpt()}")

    def release(self) -> None:
        """Lets the case go on to its end."""
        (self.signals / "1.1").mkdir(exist_ok=True)

    def finish(self) -> Result:
        self.release()
        return self.process.wait()


def run_with_script(host: Host, case: str, script: str, **settings: Any) -> Result:
    """On the simulated fabric: the shell script runs within the fabric while the case is under way."""
    signals = host.new_directory()
    return host.with_counts().wrapped_in("during", signals, script).run_cases("--signals", signals, case, **settings)
