"""Seeded schedules of faults on the simulated fabric: 32, or 2,600. test/faults/run SEED repeats one."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from testbed.marks import alone, needs, places
from testbed.settings import FULL, SOURCE

pytestmark = [places(quick="host/4", full="host/asan"), needs("4:simulator test/faults/schedule"), alone]

VENDORS = 100_001  # the first seed on the vendors' profiles
FIRST_SEEDS = [*range(1, 2001, 100), *range(VENDORS, VENDORS + 600, 100)]
BATCHES = [range(first, first + 100) for first in FIRST_SEEDS] if FULL else [range(1, 21), range(VENDORS, VENDORS + 12)]


@pytest.mark.parametrize("seeds", BATCHES, ids=lambda seeds: f"{seeds[0]}..{seeds[-1]}")
def test_schedules(host, tally, seeds):
    def run(seed):
        return host.start(SOURCE / "test/faults/run", seed).wait(show=False)

    # They mostly wait for timers, so several run at once.
    with ThreadPoolExecutor(4) as pool:
        for seed, schedule in zip(seeds, pool.map(run, seeds)):
            with tally.case(f"seed {seed}"):
                assert schedule.ok and schedule.said(r"^[1-9]\d* recoveries$"), schedule.excerpt()
