"""The counts that make the plugin fast, which repeat from run to run. bench/run reports them."""

import json

import pytest
from harness.own_counts import COLUMNS, own_rows, parse_rows, rows_text

from testbed.marks import needs, on, places
from testbed.settings import SOURCE

pytestmark = [places("connectx/4 ib/4", full="connectx/5"), needs("bench-programs", packages="valgrind python3")]

# For a send plus a receive: the instructions of the plugin and of libmlx5, and what crosses the bus. These are rows of
# "The plugin's own counts", as `bench/run --only counts,bus --stacks btl/rdma,pml/rdma PLACE...` prints them.
RECORDED = parse_rows("""
| The worst cell of | 0 B | 4 B | 24 B | 100 B | 256 B | 1000 B | 2000 B | idle |
| --- | --- | --- | --- | --- | --- | --- | --- | --- |
| connectx, single, pair | 322 | 333 | 333 | 482 | 585 | 735 | 735 | 62 |
| connectx, single, halo | 357 | 372 | 376 | 519 | 614 | 848 | 837 | 88 |
| connectx, multiple, pair | 402 | 413 | 413 | 589 | 724 | 830 | 829 | 72 |
| connectx, multiple, halo | 449 | 461 | 465 | 636 | 761 | 916 | 905 | 98 |
| connectx, doorbells | 1 | 1 | 1 | 1 | 1 | 1 | 1 |  |
| connectx, bytes to the adapter | 128 | 128 | 128 | 256 | 64 | 64 | 64 |  |
| connectx, DMA reads | 0 | 0 | 0 | 0 | 1 | 2 | 2 |  |
| connectx, DMA writes | 1.012 | 1.016 | 1.016 | 1.012 | 1.012 | 2.016 | 2.012 |  |
| connectx, completions | 0.012 | 0.016 | 0.016 | 0.012 | 0.012 | 1.016 | 1.012 |  |
| connectx, pml/rdma, single, pair | 785 | 794 | 793 | 929 | 1027 | 1086 | 1086 | 74 |
| connectx, pml/rdma, single, halo | 736 | 743 | 744 | 885 | 975 | 1114 | 1103 | 98 |
| connectx, pml/rdma, multiple, pair | 900 | 908 | 907 | 1067 | 1202 | 1194 | 1194 | 83 |
| connectx, pml/rdma, multiple, halo | 866 | 872 | 873 | 1038 | 1163 | 1195 | 1184 | 109 |
| connectx, pml/rdma, doorbells | 1 | 1 | 1 | 1 | 1 | 1 | 1 |  |
| connectx, pml/rdma, bytes to the adapter | 128 | 128 | 128 | 256 | 64 | 64 | 64 |  |
| connectx, pml/rdma, DMA reads | 0 | 0 | 0 | 0 | 1 | 2 | 2 |  |
| connectx, pml/rdma, DMA writes | 1.012 | 1.016 | 1.016 | 1.012 | 1.012 | 2.016 | 2.012 |  |
| connectx, pml/rdma, completions | 0.012 | 0.016 | 0.016 | 0.012 | 0.012 | 1.016 | 1.012 |  |
| ib, single, pair | 296 | 306 | 306 | 426 | 552 | 719 | 719 | 66 |
| ib, single, halo | 325 | 338 | 340 | 451 | 576 | 768 | 760 | 92 |
""")
# Compilers differ by so much, and a periodic event may fall just inside a cell or just outside.
SPARE_INSTRUCTIONS = 1.05
SPARE_BUS_COUNTS = 1.01
SPARE_EVENTS = 0.005


@pytest.fixture(scope="module")
def parts(host, place):
    out = host.new_directory()
    # The benchmark sets up the simulated fabric by itself.
    bench = host.on_profile(None).with_env(PYTHONDONTWRITEBYTECODE=1, PYTHONPATH=SOURCE / "bench")

    def measure(part, levels, stacks):
        bench.must("/usr/bin/python3", "-m", "harness", "measure", "--parts", part, "--levels", levels,
                   "--stacks", stacks, "--build", host.build, "--fabric", place.fabric, "--out", out)
        (path,) = out.glob(f"*-{part}.part.json")
        result = json.loads(path.read_text())["result"]
        assert not result["failures"]
        return result

    if place.fabric != "connectx":
        return {"counts": measure("counts", "single", "btl/rdma")}
    both = "btl/rdma,pml/rdma"
    return {"counts": measure("counts", "single,multiple", both), "bus": measure("bus", "single", both)}


def excesses(parts, place, part, spare):
    rows = own_rows(place.fabric, {part: parts[part]})
    assert rows
    print(rows_text(rows))
    return [f"{name}, {column}: {figure} against {recorded}" for name, figures in rows.items()
            for column, figure, recorded in zip(COLUMNS, figures, RECORDED[name])
            if figure > recorded * spare + SPARE_EVENTS]


def test_the_plugins_own_instructions_in_each_cell(parts, place):
    assert not excesses(parts, place, "counts", SPARE_INSTRUCTIONS)


@on("connectx")
def test_what_crosses_the_bus_in_each_cell(parts, place):
    assert not excesses(parts, place, "bus", SPARE_BUS_COUNTS)


@on("ib")
@pytest.mark.parametrize("verb, most", [("send_requests", 1.005), ("receive_requests", 0.005), ("completions", 0.014)])
def test_verbs_for_each_message(parts, verb, most):
    """A message takes one work request and no receive, and one in 84 completes."""
    assert parts["counts"]["verbs"]["btl/rdma"]["ping-pong"][verb] <= most
