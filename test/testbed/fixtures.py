"""The fixtures of the suites."""

import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import pytest

from testbed.host import Host, first_host
from testbed.machines import Debian13, EmulatedHosts, Machine
from testbed.network import Network
from testbed.places import Place
from testbed.tally import Tally


def interrupt(*_: object) -> None:
    """As on Ctrl-C, the fixtures then end the jobs and the emulated hosts. A second SIGTERM does not cut that short."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


def pytest_configure() -> None:
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, interrupt)


class MachineInUse:
    """One machine is up at a time. The tests are in an order that starts each only once."""

    def __init__(self) -> None:
        self.kind: tuple[bool, str] | None = None
        self.machine: Machine | None = None

    def for_place(self, place: Place) -> Machine:
        if self.machine is None or self.kind != (place.emulated, place.system):
            self.close()
            self.kind = (place.emulated, place.system)
            if place.emulated:
                self.machine = EmulatedHosts(place.system)
            else:
                self.machine = Debian13() if place.system == "5" else Machine()
        return self.machine

    def close(self) -> None:
        machine, self.machine = self.machine, None
        if machine:
            machine.close()


def reset_network(host: Host) -> None:
    if isinstance(host.machine, EmulatedHosts):
        Network(host, host.machine).reset()


@pytest.fixture(scope="session")
def machine_in_use() -> Iterator[MachineInUse]:
    in_use = MachineInUse()
    yield in_use
    in_use.close()


@pytest.fixture(scope="module")
def place(request: pytest.FixtureRequest) -> Place:
    return cast(Place, getattr(request, "param"))


@pytest.fixture(scope="module")
def host(place: Place, machine_in_use: MachineInUse, pytestconfig: pytest.Config) -> Host:
    """Runs commands in the test's place: on this machine, on the simulated fabric, or on the emulated hosts."""
    host = first_host(place, machine_in_use.for_place(place), pytestconfig.option.given_build)
    # A suite's own fixtures may run a job before its first test begins.
    reset_network(host)
    return host


@pytest.fixture(autouse=True)
def clean_slate(host: Host) -> Iterator[None]:
    """A test finds the emulated hosts as at boot, and leaves no command running."""
    earlier = len(host.machine.processes)
    reset_network(host)
    yield
    host.machine.stop_processes(keep=earlier)


@pytest.fixture(scope="module")
def network(host: Host) -> Network:
    """The devices and links of the emulated hosts."""
    if not isinstance(host.machine, EmulatedHosts):
        pytest.fail(f"this test needs the emulated hosts, and {host.place} has none")
    return Network(host, host.machine)


@pytest.fixture
def two_rails(host: Host) -> Host:
    """As `host`, but each host has two devices."""
    if isinstance(host.machine, EmulatedHosts):
        Network(host, host.machine).use_two_rails()
    return host.with_fabric("--rails=2")


@pytest.fixture
def scratch(host: Host) -> Path:
    """An empty directory that every host can write."""
    return host.new_directory()


@pytest.fixture
def tally(request: pytest.FixtureRequest) -> Tally:
    return Tally(request.node)
