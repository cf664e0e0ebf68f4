"""The devices, addresses and cables of the two emulated hosts."""

import shlex

from testbed.host import Host
from testbed.machines import EmulatedHosts
from testbed.process import Process, wait_until
from testbed.settings import SOURCE


class Network:
    """The two rails are eth1 and eth2. The test that follows finds them as at boot, with one device."""

    def __init__(self, host: Host, hosts: EmulatedHosts) -> None:
        self.host, self.hosts, self.driver = host, hosts, host.place.fabric

    def reset(self) -> None:
        if self.hosts.is_rewired:
            # The devices go first. The kernel may still be repeating the last job's handshakes, and one that
            # finds its address gone kills Soft-RoCE's connection manager.
            self.host.must("devices", "none")
            self.on_both(shlex.quote(str(SOURCE / "test/vm/rewire")) + " @")
            self.hosts.devices, self.hosts.is_rewired = "none", False
        self.set_devices(f"{self.driver}0")

    def set_devices(self, devices: str) -> None:
        """They are named as for test/vm/run -d."""
        if devices != self.hosts.devices:
            self.hosts.devices = "unknown"
            self.host.must("devices", devices)
            self.hosts.devices = devices

    def use_two_rails(self) -> None:
        self.set_devices(f"{self.driver}0,{self.driver}1")

    def on_n1(self, script: str) -> str:
        self.hosts.is_rewired = True
        return self.host.must("bash", "-c", script)

    def on_n2(self, script: str) -> str:
        self.hosts.is_rewired = True
        return self.host.must("remote", "n2", script)

    def on_both(self, script: str) -> str:
        """In the script, @ stands for the number of the host."""
        first, second = (shlex.quote(script.replace("@", number)) for number in "12")
        return self.on_n1(f"remote n2 {second} & bash -c {first}; status=$?; wait $! && exit $status")

    def pull_cable(self, interface: str) -> None:
        self.on_both(f"cable {interface} out")

    def plug_cable(self, interface: str) -> None:
        self.on_both(f"cable {interface} in")

    def lose_packets(self, interface: str, percent: int) -> None:
        """The packets are dropped as they arrive, so that no sender is told."""
        action = "drop" if percent == 100 else f"pass random netrand drop {100 // percent}"
        self.on_both(f"tc qdisc add dev {interface} ingress && tc filter add dev {interface} ingress"
                     f" protocol all prio 1 u32 match u32 0 0 action {action}")

    def stop_losing_packets(self, interface: str) -> None:
        self.on_both(f"tc qdisc del dev {interface} ingress")

    def bytes_received(self, interface: str) -> int:
        return int(self.host.must("cat", f"/sys/class/net/{interface}/statistics/rx_bytes"))

    def await_traffic(self, interface: str, job: Process) -> None:
        """Waits until 2 MiB more have arrived there."""
        goal = self.bytes_received(interface) + (2 << 20)
        wait_until(lambda: self.bytes_received(interface) >= goal or not job.is_running(), 90,
                   f"traffic on {interface}", interval=0.3)
        if not job.is_running():
            raise RuntimeError(f"the job ended with no traffic on {interface}:\n{job.wait(show=False).excerpt()}")
