"""Where the benchmark runs, and the stacks that can run there."""

import os
import re
import socket
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.grid import HALO, LEVELS, Cell

PML = "pml/rdma"
BTL = "btl/rdma"  # under ob1
OWN_STACKS = (PML, BTL)
OB1 = "pml/ob1"  # the peer within one host
UCX = "pml/ucx"
SOURCE = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Place:
    fabric: str  # rxe, siw, connectx, ib or cluster
    build: Path
    hosts: tuple[str, ...]
    device: str
    out: Path  # both hosts can write here
    quick: bool
    levels: tuple[str, ...] = LEVELS
    chosen_stacks: tuple[str, ...] = ()  # for the grid
    keeps_dumps: bool = False
    other_ucx: Path | None = None  # where another release is installed

    @cached_property
    def version(self) -> str:
        return subprocess.check_output(["ompi_info", "--version"], text=True).split()[2].lstrip("v")

    @property
    def is_simulated(self) -> bool:
        return self.fabric in ("connectx", "ib")

    @property
    def is_emulated(self) -> bool:
        return self.fabric in ("rxe", "siw")

    @property
    def jobs_at_once(self) -> int:
        """For counts. The ranks of a job take turns, and so fill one processor; other hosts must be quiet."""
        return min(8, len(os.sched_getaffinity(0))) if self.is_simulated else 1

    def rounds(self, cell: Cell) -> int:
        """Enough for the periodic costs: each stack signals one send in 64 to 84 on each connection."""
        if self.quick or self.is_emulated:
            return 64 if cell.pattern == HALO else 128
        return 128 if cell.pattern == HALO else 512

    def program(self, name: str) -> str:
        return str(self.build / "bench/programs" / name)

    def on_second_host(self, command: str) -> list[str]:
        return ["ssh" if self.fabric == "cluster" else "remote", self.hosts[1], command]

    def cue_address(self) -> str:
        """Between emulated hosts a cue takes the device's own link, so that it cannot overtake a message."""
        if self.is_simulated:
            return "127.0.0.1"
        return "10.77.1.1" if self.is_emulated else socket.gethostbyname(self.hosts[0])

    def simulator(self, *options: str, profile: str = "") -> list[str]:
        """The words that put a command on the simulated fabric; none elsewhere."""
        if not self.is_simulated:
            return []
        return ["env", f"BTL_RDMA_BUILD={self.build}", str(SOURCE / "test/sim/run"), *options, profile or self.fabric]

    def stacks(self, windows: bool = False) -> dict[str, str]:
        """Each stack's options for mpirun. The plugin's two are first, and the only ones that are not tuned."""
        ob1 = "--mca pml ob1 --mca btl self,"
        ucx = f"-x UCX_NET_DEVICES={self.device}:1"
        ofi = f"-x FI_VERBS_DEVICE_NAME={self.device}"
        transports = "rc,ud"
        if self.is_emulated:
            # By default UCX times out on Soft-RoCE, and libfabric asks for too large a completion queue.
            ucx = "-x UCX_UD_VERBS_ETH_DGID_CHECK=n -x UCX_IB_GID_INDEX=1"
            ofi = "-x FI_UNIVERSE_SIZE=8"
            transports = "rc_verbs,ud_verbs"
        if self.fabric == "connectx":
            ucx, transports = "", "rc_x"  # rc_mlx5, with ud_mlx5 only to connect
        osc = " --mca osc rdma" if windows else ""
        stacks = {PML: self._own_options("rdma") + osc, BTL: self._own_options("ob1") + osc}
        if self.fabric == "ib":
            return stacks | {"btl/openib": f"{ob1}openib --mca btl_openib_allow_ib 1{osc}"}
        if self.fabric != "siw":  # UCX has no iWARP
            stacks[UCX] = (
                "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self"
                f" -x UCX_TLS={transports},self {ucx}" + (" --mca osc ucx" if windows else "")
            )
            if self.fabric == "connectx":
                return stacks | self._other_ucx_stack(stacks[UCX])
            if self.version.startswith("5"):  # Debian does not build it for 4.1
                stacks["btl/uct"] = (
                    f"{ob1}uct --mca btl_uct_memory_domains {self.device}"
                    f" --mca btl_uct_transports rc_verbs,ud_verbs {ucx}{osc}"
                )
        # On 4.1, windows over an MTL go by messages.
        mtl_osc = " --mca osc pt2pt" if windows and self.version.startswith("4") else ""
        mtl = "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs --mca btl self"
        stacks["mtl/ofi"] = f"{mtl} {ofi}{mtl_osc}"
        stacks["btl/ofi"] = f"{ob1}ofi --mca btl_ofi_mode 2 --mca opal_common_ofi_provider_include verbs {ofi}{osc}"
        return stacks

    def local_stacks(self) -> dict[str, str]:
        """For ranks that share a host. The transport is loaded, and shared memory carries the messages."""
        btls = "self,vader,rdma" if self.version.startswith("4") else "self,sm,rdma"
        return {PML: self._own_options("rdma", btls), OB1: self._own_options("ob1", btls)}

    def _own_options(self, pml: str, btls: str = "self,rdma") -> str:
        options = f"--mca pml {pml} --mca btl {btls}"
        if self.fabric == "cluster":
            options += f" --mca btl_rdma_if_include {self.device}"
            options += f" --mca mca_base_component_path {self.build}/components:SYS_DEFAULT"
        return options

    def _other_ucx_stack(self, options: str) -> dict[str, str]:
        if self.other_ucx is None:
            return {}
        header = (self.other_ucx / "include/uct/api/version.h").read_text()
        (version,) = re.findall(r'UCT_VERNO_STRING\s+"(.*)"', header)
        return {f"{UCX}-{version}": f"{options} -x LD_LIBRARY_PATH={self.other_ucx}/lib"}

    def grid_stacks(self) -> dict[str, str]:
        """Those that were chosen, or else the plugin's and UCX, or the first peer where UCX does not run."""
        stacks = self.stacks()
        for name in set(self.chosen_stacks) - set(stacks):
            raise SystemExit(f"there is no stack {name} on {self.fabric}; allowed are {', '.join(stacks)}")
        usual = [name for index, name in enumerate(stacks) if index <= len(OWN_STACKS) or name.startswith(UCX)]
        return {name: stacks[name] for name in self.chosen_stacks or usual}

    def launcher(self) -> list[str]:
        return ["mpirun", "--allow-run-as-root"] if os.geteuid() == 0 else ["mpirun"]

    def local_mpirun(self, options: str) -> list[str]:
        """Two ranks on the first host, which poll without yielding unless they share a processor."""
        yields = int(len(os.sched_getaffinity(0)) == 1)
        binding = "core" if self.fabric == "cluster" else "none"
        options += f" --bind-to {binding} --mca mpi_yield_when_idle {yields}"
        return [*self.simulator(), *self.launcher(), "-H", f"{self.hosts[0]}:2", *options.split()]

    def mpirun(self, options: str, ranks_per_host: int = 1) -> list[str]:
        """Ranks are dealt to the hosts in turn."""
        hosts = ",".join(f"{host}:{ranks_per_host}" for host in self.hosts)
        binding = "core" if self.fabric == "cluster" and ranks_per_host == 1 else "none"
        return [*self.launcher(), "-H", hosts, "--map-by", "node", "--bind-to", binding, *options.split()]
