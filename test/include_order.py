"""include_order.py FILE...: fails if an include among the product's sources points the wrong way.

test/lint runs it from the root of the source, on every file there.
"""

import os
import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# From low to high. A file may include its own layer and those listed before it. "/**" takes in subfolders.
LAYERS = (
    "btl_rdma/base/**",
    "btl_rdma/report/**",
    "btl_rdma/verbs/**",
    "btl_rdma/fabric/**",
    "btl_rdma/memory/**",
    "connect/**",
    "btl_rdma/transport/wire",
    "btl_rdma/transport/flow",
    "btl_rdma/transport/rma",
    "btl_rdma/transport/queues",
    "btl_rdma/transport/endpoint",
    "btl_rdma/transport/worker",
    "btl_rdma/transport/service",
    "btl_rdma/transport",
    "btl_rdma/matching/**",
    "btl_rdma/parameters/**",
    "btl_rdma/mca/**",
    "tools/**",
)

# Only this layer sees Open MPI, and no other layer may include it.
ADAPTER = "btl_rdma/mca/**"
OPEN_MPI_HEADERS = r"(opal|ompi|orte|oshmem)[/_].*|mpi(-ext)?\.h"
# The acceptance run's MPI program is an application, so it may include mpi.h, and no other header of Open MPI.
MPI_PROGRAM = "tools/accept/workload"

# These layers are tested with no device and no thread, so they stand on the base alone.
PURE_LAYERS = ("btl_rdma/transport/wire", "btl_rdma/transport/flow")
BASE = "btl_rdma/base/**"
IMPURE_HEADERS = r"(infiniband|rdma)/.*|thread|mutex|shared_mutex|condition_variable|future|pthread\.h"

# Here the modules form no cycle. A module is x.hpp with its x.cpp.
ACYCLIC = "btl_rdma/transport/"

NOT_PRODUCT = ("test/", "bench/", "config/")
SUFFIXES = (".c", ".h", ".cpp", ".hpp", ".ipp", ".inl")


def layer_of(path: str) -> str | None:
    folder = os.path.dirname(path)
    for layer in LAYERS:
        if folder == layer or (layer.endswith("/**") and f"{folder}/".startswith(layer.removesuffix("**"))):
            return layer
    return None


def includes_of(path: str) -> Iterator[tuple[int, str]]:
    """The line and the name of each include. A header that is found beside the file gets its path from the root."""
    for number, line in enumerate(Path(path).read_text().splitlines(), 1):
        if match := re.match(r'\s*#\s*include\s*([<"])([^>"]+)', line):
            beside = os.path.join(os.path.dirname(path), match[2])
            yield number, os.path.normpath(beside if match[1] == '"' and os.path.isfile(beside) else match[2])


def objection(layer: str, header: str) -> str | None:
    """Why a file of this layer may not include the header."""
    target = layer_of(header)
    if layer != ADAPTER and (target == ADAPTER or re.fullmatch(OPEN_MPI_HEADERS, header)):
        return f"only {ADAPTER} may see Open MPI"
    if header.startswith(NOT_PRODUCT):
        return "it is no part of the product"
    if target and LAYERS.index(target) > LAYERS.index(layer):
        return f"{target} lies above {layer}"
    if layer in PURE_LAYERS and (target not in (None, BASE, *PURE_LAYERS) or re.fullmatch(IMPURE_HEADERS, header)):
        return f"{layer} is free of verbs and threads"
    return None


def cycles(sources: list[str]) -> Iterator[list[str]]:
    """Each module of a cycle includes the next."""
    uses: dict[str, set[str]] = {}
    for path in (path for path in sources if path.startswith(ACYCLIC)):
        module = os.path.splitext(path)[0]
        headers = {os.path.splitext(header)[0] for _, header in includes_of(path) if header.startswith(ACYCLIC)}
        uses.setdefault(module, set()).update(headers - {module})
    while True:
        try:
            TopologicalSorter({module: sorted(used) for module, used in uses.items()}).prepare()
            return
        except CycleError as error:
            cycle = error.args[1][::-1]
            uses[cycle[0]].remove(cycle[1])
            yield cycle


def faults(files: list[str]) -> Iterator[str]:
    sources = sorted(path for path in files if path.endswith(SUFFIXES) and not path.startswith(NOT_PRODUCT))
    if not sources:
        yield "no source of the product was named"
    for path in sources:
        layer = layer_of(path)
        if layer is None:
            yield f"{path}: its folder is not among the layers in test/include_order.py"
            continue
        for number, header in includes_of(path):
            if (os.path.dirname(path), header) == (MPI_PROGRAM, "mpi.h"):
                continue
            if reason := objection(layer, header):
                yield f"{path}:{number}: may not include {header}: {reason}"
    for cycle in cycles(sources):
        yield f"{ACYCLIC}: a cycle of modules: {' -> '.join(module.removeprefix(ACYCLIC) for module in cycle)}"


if __name__ == "__main__":
    sys.exit("\n".join(faults([path for path in sys.argv[1:] if os.path.isfile(path)])) or 0)
