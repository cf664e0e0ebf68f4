"""An InfiniBand subnet in ibsim, managed by a real OpenSM."""

import os
import re
from contextlib import ExitStack
from pathlib import Path

from testbed.host import Host, Word
from testbed.process import wait_until


def topology(nodes: int) -> str:
    """The adapters h1, h2, ... are on one switch, and the last has a narrow link."""
    widths = {node: 1 if node == nodes else 4 for node in range(1, nodes + 1)}
    adapters = [f'Hca 1 "h{node}"\n[1] "switch"[{node}] w={width}\n\n' for node, width in widths.items()]
    ports = [f'[{node}] "h{node}"[1] w={width}\n' for node, width in widths.items()]
    return "".join([*adapters, 'Switch 8 "switch"\n', *ports])


class Subnet(ExitStack):
    """OpenSM runs on h1. The daemons end with the `with` block."""

    def __init__(self, host: Host, nodes: int) -> None:
        super().__init__()
        # The preloaded library makes its stand-in for /sys in the current directory.
        work = host.new_directory()
        self.host = host.inside(work).with_env(OSM_TMP_DIR=work, OSM_CACHE_DIR=work,
                                               IBSIM_SOCKNAME=f"btl-rdma-{os.getpid()}-{nodes}")
        self.library = next(Path("/usr/lib").glob("*/umad2sim/libumad2sim.so"))
        (work / "net").write_text(topology(nodes))

        # OpenSM takes seconds to obey SIGTERM, so the shell that receives it kills the daemon.
        killable = ["sh", "-c", '"$@" & trap "kill -KILL $!" TERM; wait', "sh"]
        simulator = self.host.start(*killable, "stdbuf", "-oL", "ibsim", "-s", "-n", "net")
        self.callback(simulator.stop)
        wait_until(lambda: "simulator ready" in simulator.output(), 30, "ibsim")
        log = work / "opensm.log"
        self.callback(self.host.start(*killable, *self.on_node("h1"), "opensm", "-d2", "-f", log).stop)
        wait_until(lambda: log.exists() and "SUBNET UP" in log.read_text(errors="replace"), 30, "OpenSM")

    def on_node(self, node: str) -> list[Word]:
        return ["env", f"SIM_HOST={node}", f"LD_PRELOAD={self.library}"]

    def answer(self, node: str, *command: Word, may_fail: bool = False) -> str:
        """The command's standard output. The preloaded library chatters on the other stream."""
        words = ["sh", "-c", 'exec "$@" 2>>errors', "sh", *self.on_node(node), *command]
        return self.host.within(60).run(*words).output if may_fail else self.host.within(60).must(*words)

    def gid(self, node: str) -> str:
        return self.answer(node, "ibaddr").split()[1]

    def paths_by_plugin(self, node: str, *target: str) -> list[str]:
        """The paths from the node to the GID, or to all ports."""
        manager_lid = self.answer(node, "sminfo").split()[3]
        program = self.host.build / "test/sa/paths"
        return sorted(self.answer(node, program, "ibsim0", 1, self.gid(node), manager_lid, *target).splitlines())

    def paths_by_saquery(self, node: str, target: str = "") -> list[str]:
        """The same in the same form, less any record that ibsim has cut short."""
        destination = ["--dgid", target] if target else []
        text = self.answer(node, "saquery", "PR", "--sgid", self.gid(node), *destination, may_fail=True)
        paths = []
        for record in text.split("PathRecord dump")[1:]:
            fields = dict(re.findall(r"(\w+)\.{2,}(\S+)", record))
            dlid, slid, pkey, level, mtu, rate = (
                int(fields[name], 0) for name in ("dlid", "slid", "pkey", "sl", "mtu", "rate"))
            if dlid != 0:
                paths.append(f"{fields['dgid']} lid {dlid} from lid {slid} pkey 0x{pkey:04x} sl {level}"
                             f" mtu {128 << (mtu & 63)} rate {rate & 63}")
        return sorted(paths)
