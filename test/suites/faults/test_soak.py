"""All kinds of traffic through many recoveries, on two rails, under a connection cap and a locked-memory limit.

Every byte is right and nothing grows. $SOAK_SEED chooses other traffic and faults.
"""

import json
import os

import pytest

from testbed.marks import alone, either_pml, emulated, needs, places, simulated
from testbed.settings import FULL

pytestmark = [places("ib/4 iwarp-small+pml/4", full="roce/4 bed/4"), needs("plugin test/soak/soak"), alone, either_pml]

SEED = os.environ.get("SOAK_SEED") or "1"


def soak(host, tally, recoveries, *arguments):
    reports = host.new_directory()
    # A rank has three peers on two rails, so a cap of four queue pairs keeps connections closing.
    job = host.mpirun("env", f"SOAK_SEED={SEED}", f"SOAK_RECOVERIES={recoveries}", host.build / "test/soak/soak",
                      *arguments, ranks=4, osc="rdma", btl_rdma_max_connections=4, btl_rdma_report_dir=reports)
    for figures in sorted(job.find("^# ((quarter|rank).*)")):
        tally.note(figures)
    assert job.passed, "\n".join(job.lines("^#|giving up"))
    assert any(json.loads(path.read_text())["counters"]["connections_closed"] for path in reports.iterdir())


def soak_in_faults(host, tally, chance, recoveries, long_recoveries, *options):
    """The long form runs on simulated InfiniBand under --full."""
    faulty = host.with_fabric(f"--seed={SEED}", "--retry-ms=10", f"--break={chance}")
    if FULL and host.place.fabric == "ib":
        recoveries, options = long_recoveries, ("--full", *options)
    soak(faulty, tally, recoveries, *options, "soak/fabric_breaks")


@emulated
@pytest.mark.parametrize("options", [["--threads"], []], ids=["three threads", "one thread"])
def test_200_recoveries_on_a_real_driver(two_rails, tally, options):
    soak(two_rails.with_memlock(8192), tally, 200, "--full", *options, "soak/program_breaks")


@simulated
def test_three_threads(two_rails, tally):
    soak_in_faults(two_rails.with_memlock(8192), tally, 0.003, 300, 20_000, "--threads")


@simulated
def test_one_thread(two_rails, tally):
    soak_in_faults(two_rails.with_memlock(8192), tally, 0.003, 300, 10_000)


@simulated
def test_with_no_limit(two_rails, tally):
    """Pools that have filled the limit cannot grow by 5%, so here a leak is given room to show."""
    soak_in_faults(two_rails, tally, 0.02, 1200, 20_000)
