"""Where the plugin, its tools and its Open MPI are."""

import os
from dataclasses import dataclass
from pathlib import Path

COMPONENT_PATHS = ("OMPI_MCA_opal_mca_base_component_path", "OMPI_MCA_mca_base_component_path")


@dataclass(frozen=True)
class Installation:
    version: str
    tools: Path
    workload: Path
    components: Path
    open_mpi_series: str
    open_mpi_tools: Path
    open_mpi_components: Path

    @property
    def mpirun(self) -> Path:
        """On Debian the plain name may belong to another MPI."""
        own = self.open_mpi_tools / "mpirun.openmpi"
        return own if own.exists() else self.open_mpi_tools / "mpirun"

    def settings(self) -> dict[str, str]:
        """What Open MPI needs to find components outside its own directory. A path that the user has set stands."""
        if self.components.resolve() == self.open_mpi_components.resolve() or any(map(os.getenv, COMPONENT_PATHS)):
            return {}
        return {COMPONENT_PATHS[0]: f"{self.components}:SYS_DEFAULT:USER_DEFAULT"}
