# Spack supplies these modules, and most names come from its last import.
# mypy: disable-error-code="import, name-defined, misc, call-arg"

import os
from typing import List

from spack_repo.builtin.build_systems.autotools import AutotoolsPackage
from spack_repo.builtin.packages.openmpi.package import Openmpi

from spack.package import *


class BtlRdma(AutotoolsPackage):
    """An Open MPI transport for InfiniBand, RoCE and iWARP, straight on libibverbs."""

    # The tarball comes from "make dist", and must lie in the current directory.
    url = f"file://{os.getcwd()}/btl-rdma-0.1.0.tar.gz"
    manual_download = True

    license("BSD-3-Clause")

    version("0.1.0")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("nlohmann-json@3.9:", type="build")
    depends_on("perl", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("libnl")
    depends_on("openmpi@4.1:6.0")
    depends_on("rdma-core")
    depends_on("python@3.9:", type="run")

    conflicts("%gcc@:10", msg="C++20 needs GCC 11 or later")

    # Spack's Open MPI has no development headers, so configure makes them from the same release.
    for release, details in Openmpi.versions.items():
        if "sha256" in details and release >= Version("4.1"):
            resource(
                name="openmpi",
                url=f"https://download.open-mpi.org/release/open-mpi/v{release.up_to(2)}/openmpi-{release}.tar.bz2",
                sha256=details["sha256"],
                placement="openmpi-source",
                when=f"^openmpi@={release}",
            )

    def configure_args(self) -> List[str]:
        return [
            f"--with-ompi={self.spec['openmpi'].prefix}",
            f"--with-ompi-source={self.stage.source_path}/openmpi-source",
        ]

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        components = self.prefix.lib.join("btl-rdma")
        env.set("OMPI_MCA_opal_mca_base_component_path", f"{components}:SYS_DEFAULT:USER_DEFAULT")
        env.set("OMPI_MCA_pml", "rdma")
        env.set("OMPI_MCA_osc", "^ucx,pt2pt")
        env.set("OMPI_MCA_btl", "^uct,openib,ofi")
