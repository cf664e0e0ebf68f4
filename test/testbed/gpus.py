"""Gives the hosts of a place the stand-in GPUs, each on a PCI switch with one adapter."""

import os
from pathlib import Path

from testbed.host import Host, Word
from testbed.settings import CONDA

GPUS = 4
VENDOR_IDS = {"cuda": "10de", "rocm": "1002", "ze": "8086"}
# The buses on which test/sim puts a host's adapters, and test/accelerator its GPUs.
FIRST_ADAPTER_BUS, FIRST_GPU_BUS = 0xa0, 0xb0


def _bridge(address: str, first: int, last: int, inside: str) -> str:
    return (f'<object type="Bridge" bridge_type="1-1" depth="1" bridge_pci="0000:[{first:02x}-{last:02x}]"'
            f' pci_busid="{address}" pci_type="0604 [10b5:8747] [0000:0000] 00">{inside}</object>')


def _device(bus: int, kind: str, vendor: str) -> str:
    return f'<object type="PCIDev" pci_busid="0000:{bus:02x}:00.0" pci_type="{kind} [{vendor}:0001] [0000:0000] 00"/>'


def write_topology(directory: Path, component: str) -> Path:
    """hwloc's description of such a host. Two switches share each root complex."""
    def switch(index: int) -> str:
        adapter, gpu = FIRST_ADAPTER_BUS + index, FIRST_GPU_BUS + index
        ports = (_bridge(f"0000:{0x20 + index:02x}:08.0", adapter, adapter, _device(adapter, "0207", "15b3"))
                 + _bridge(f"0000:{0x20 + index:02x}:10.0", gpu, gpu, _device(gpu, "0302", VENDOR_IDS[component])))
        return _bridge(f"0000:{0x10 + index:02x}:00.0", 0x20 + index, gpu, ports)

    def sets(cpus: int) -> str:
        return f'cpuset="{cpus:#x}" complete_cpuset="{cpus:#x}" nodeset="0x1" complete_nodeset="0x1"'

    roots = "".join(f'<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[{0x10 + first:02x}-ff]">'
                    f"{switch(first)}{switch(first + 1)}</object>" for first in range(0, GPUS, 2))
    cores = "".join(f'<object type="Core" os_index="{cpu}" {sets(1 << cpu)}>'
                    f'<object type="PU" os_index="{cpu}" {sets(1 << cpu)}/></object>' for cpu in range(2))
    path = directory / "topology.xml"
    path.write_text('<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE topology SYSTEM "hwloc2.dtd">\n'
                    f'<topology version="2.0">\n<object type="Machine" os_index="0" {sets(3)} allowed_cpuset="0x3"'
                    f' allowed_nodeset="0x1"><object type="NUMANode" os_index="0" {sets(3)}/>{cores}{roots}</object>\n'
                    "</topology>\n")
    return path


def with_gpus(host: Host, component: str = "cuda", quirks: str = "") -> Host:
    """conda-forge's Open MPI has the real accelerator component for CUDA. Debian's gets stand-ins for all three."""
    vendors = host.build / "test/accelerator/vendors"
    if host.place.build == "conda":
        host = host.with_env(PATH=f"{CONDA / 'bin'}:{os.environ['PATH']}")
    else:
        host = host.with_components(host.build / "components", vendors / "components")
    settings: dict[str, Word | None] = {
        "LD_LIBRARY_PATH": vendors / "lib",
        "HWLOC_XMLFILE": write_topology(host.new_directory(), component),
        "BTL_RDMA_GPU_QUIRKS": quirks + (" aligned" if component == "ze" else ""),
        "OMPI_MCA_mca_base_component_path": host.environment["OMPI_MCA_mca_base_component_path"],
        "OMPI_MCA_accelerator": component,
        "OMPI_MCA_opal_cuda_support": "1" if host.place.build == "conda" else "0",
        "OMPI_MCA_osc": "rdma",
    }
    # Ranks on other hosts inherit nothing.
    exports = " ".join(f"{name}='{value}'" for name, value in settings.items())
    return host.with_env(**settings).as_each_rank(f"export {exports}")
