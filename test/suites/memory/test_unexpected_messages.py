"""Under pml/rdma, a flood of eight times the budget for unexpected messages stays at its sender."""

import pytest

from testbed.marks import only, places, under_own_pml

pytestmark = [places("ib+pml/4", full="ib+pml/5 iwarp-small+pml/4 connectx+pml/4 ib+pml/asan bed+pml/4"), under_own_pml]

floods = pytest.mark.parametrize("flood", ["send_over_rdma", "isend_over_rdma", "send_over_shared_memory",
                                           "isend_over_shared_memory"])


def run(host, tally, flood, **parameters):
    tally.cases(host.run_cases(f"first/flood_by_{flood}", ranks=4, btl="self,vader,rdma", **parameters))


@only(lambda place: place.simulated and place.build != "asan")
@floods
def test_a_gibibyte_against_the_default(host, tally, flood):
    run(host, tally, flood)


@floods
def test_a_budget_that_the_user_sets(host, tally, flood):
    run(host, tally, flood, pml_rdma_unexpected_limit=8 << 20)
