"""Messages arrive whole although the bytes of each RDMA write land in random order."""

import pytest

from testbed.marks import either_pml, places
from testbed.settings import FULL

pytestmark = [places("iwarp-small+pml/4", quick="ib/4", full="roce/4 mixed/4 ib/asan roce/asan"), either_pml]


@pytest.mark.parametrize("seed", range(1, 6) if FULL else [1])
def test_scrambled_writes(host, tally, seed):
    scrambling = host.with_fabric("--scramble", f"--seed={seed}")
    tally.cases(scrambling.run_cases("ring/*", "data/small_sizes", "data/both_ways", "recovery/eager_*"))
