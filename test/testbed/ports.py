"""TCP ports, which all simulated hosts share with this machine."""

import socket


def free_port() -> int:
    with socket.socket() as probe:
        # The servers bind every address, so a port that an earlier job holds on any of them is taken.
        probe.bind(("", 0))
        return int(probe.getsockname()[1])
