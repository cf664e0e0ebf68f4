"""test/include_order.py, which test/lint runs, finds each kind of wrong include in a small tree."""

import sys

import pytest

from testbed.marks import needs, places
from testbed.settings import SOURCE

pytestmark = [places(quick="host/4"), needs(make="")]

SOUND_TREE = {
    "btl_rdma/base/log.hpp": ["<mutex>"],
    "btl_rdma/verbs/queue.hpp": ["<infiniband/verbs.h>", '"btl_rdma/base/log.hpp"'],
    "connect/oob/oob.hpp": ['"btl_rdma/verbs/queue.hpp"'],
    "btl_rdma/transport/wire/header.hpp": ["<cstdint>", '"btl_rdma/base/log.hpp"'],
    "btl_rdma/transport/flow/window.hpp": ['"btl_rdma/transport/wire/header.hpp"'],
    "btl_rdma/transport/endpoint/rail.hpp": ['"connect/oob/oob.hpp"'],
    "btl_rdma/transport/endpoint/rail.cpp": ['"btl_rdma/transport/endpoint/rail.hpp"'],
    "btl_rdma/transport/endpoint/endpoint.hpp": ['"btl_rdma/transport/endpoint/rail.hpp"'],
    "btl_rdma/transport/transport.hpp": ['"btl_rdma/transport/endpoint/endpoint.hpp"'],
    "btl_rdma/mca/module.hpp": ['"opal/mca/btl/btl.h"', '"btl_rdma/transport/transport.hpp"'],
    "tools/info/main.cpp": ["<pmix.h>", '"btl_rdma/transport/transport.hpp"'],
    "tools/accept/workload/main.cpp": ["<mpi.h>"],
    "test/mpi/main.cpp": ["<mpi.h>", '"btl_rdma/mca/module.hpp"'],
}


def check(host, directory, tree):
    for name, headers in tree.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("".join(f"#include {header}\n" for header in headers))
    return host.inside(directory).run(sys.executable, SOURCE / "test/include_order.py", *tree)


def test_a_sound_tree_passes(host, scratch):
    result = check(host, scratch, SOUND_TREE)
    assert result.ok
    assert result.output == ""


@pytest.mark.parametrize("name, header, reason", [
    ("btl_rdma/verbs/queue.hpp", '"connect/oob/oob.hpp"', "lies above"),
    ("btl_rdma/verbs/queue.hpp", "<connect/oob/oob.hpp>", "lies above"),
    ("btl_rdma/base/log.hpp", '"../verbs/queue.hpp"', "lies above"),
    ("btl_rdma/transport/wire/other.hpp", '"btl_rdma/transport/flow/window.hpp"', "lies above"),
    ("btl_rdma/transport/endpoint/other.cpp", '"btl_rdma/transport/transport.hpp"', "lies above"),
    ("btl_rdma/transport/flow/window.hpp", '"btl_rdma/verbs/queue.hpp"', "free of verbs and threads"),
    ("btl_rdma/transport/flow/window.hpp", "<infiniband/verbs.h>", "free of verbs and threads"),
    ("btl_rdma/transport/flow/window.hpp", "<thread>", "free of verbs and threads"),
    ("btl_rdma/transport/wire/header.hpp", "<rdma/rdma_cma.h>", "free of verbs and threads"),
    ("btl_rdma/transport/wire/header.hpp", "<mutex>", "free of verbs and threads"),
    ("connect/oob/oob.hpp", '"opal/util/proc.h"', "may see Open MPI"),
    ("tools/info/main.cpp", "<mpi.h>", "may see Open MPI"),
    ("tools/accept/workload/main.cpp", '"opal/util/proc.h"', "may see Open MPI"),
    ("tools/info/main.cpp", '"btl_rdma/mca/module.hpp"', "may see Open MPI"),
    ("btl_rdma/mca/module.hpp", '"test/mpi/harness.hpp"', "no part of the product"),
    ("btl_rdma/transport/endpoint/rail.cpp", '"btl_rdma/transport/endpoint/endpoint.hpp"', "a cycle of modules"),
    ("btl_rdma/transport/datagram/socket.hpp", "<cstdint>", "not among the layers"),
    ("btl_rdma/collectives/queue.hpp", "<cstdint>", "not among the layers"),
    ("matching/queue.hpp", "<cstdint>", "not among the layers"),
])
def test_one_wrong_include_fails(host, scratch, name, header, reason):
    result = check(host, scratch, SOUND_TREE | {name: [*SOUND_TREE.get(name, []), header]})
    assert result.status == 1
    assert result.said_once(".")
    assert result.said(reason)


def test_no_source_at_all_fails(host, scratch):
    assert check(host, scratch, {}).status == 1
