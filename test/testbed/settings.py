"""Paths and switches that hold for a whole run."""

import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILDS = Path(os.environ.get("BTL_RDMA_BUILDS") or SOURCE / "build").resolve()
CACHE = Path(os.environ.get("SOFTRDMA_CACHE") or Path.home() / ".cache/softrdma")
DEBIAN_13 = CACHE / "debian13"
CONDA = CACHE / "conda"
PROCESSORS = int(os.environ.get("BTL_RDMA_JOBS") or len(os.sched_getaffinity(0)))

# True under test/run --full. The suites need it while they are imported, to choose their parameters.
FULL = os.environ.get("BTL_RDMA_FULL") == "1"
