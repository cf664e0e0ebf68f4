"""Seeded schedules of faults on the simulated fabric: 44, or 3,600. test/faults/run SEED repeats one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from testbed.marks import alone, needs, places
from testbed.settings import FULL, SOURCE

pytestmark = [places(quick="host/4", full="host/asan"), needs("4:simulator test/faults/schedule"), alone]

# The first seeds on the vendors' profiles, and on the model of ConnectX with the direct path on and off.
VENDORS, DIRECT, PROVIDER = 100_001, 200_001, 300_001
COUNTS = {1: 2000, VENDORS: 600, DIRECT: 500, PROVIDER: 500} if FULL else {1: 20, VENDORS: 12, DIRECT: 8, PROVIDER: 4}
BATCHES = [range(first, first + min(count, 100))
           for start, count in COUNTS.items() for first in range(start, start + count, 100)]


@pytest.mark.parametrize("seeds", BATCHES, ids=lambda seeds: f"{seeds[0]}..{seeds[-1]}")
def test_schedules(host, tally, seeds):
    def run(seed):
        return host.start(SOURCE / "test/faults/run", seed).wait(show=False)

    direct = 0
    # They mostly wait for timers, so several run at once.
    with ThreadPoolExecutor(4) as pool:
        for seed, schedule in zip(seeds, pool.map(run, seeds)):
            with tally.case(f"seed {seed}"):
                assert schedule.ok and schedule.said(r"^[1-9]\d* recoveries$"), schedule.excerpt()
            direct += bool(schedule.said(r"data path of .*: direct"))
    # A shortage that a schedule brings about can fail the direct path's test at start-up.
    assert direct > len(seeds) * 0.7 if DIRECT <= seeds[0] < PROVIDER else direct == 0
