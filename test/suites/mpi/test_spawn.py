"""Processes that join and leave a job. The launcher of Open MPI 5.0.7 can crash in this; see docs/status.md."""

from testbed.marks import either_pml, places

pytestmark = [places("ib+pml/4", quick="ib/4", full="bed/4 bed/5 sim/4 sim/5 mixed/asan"), either_pml]


def run_spawning(host, cases):
    host = host.with_env(OMPI_MCA_rmaps_base_oversubscribe=1, PRTE_MCA_rmaps_default_mapping_policy=":oversubscribe")
    return host.for_spawning().run_cases(cases, mpi_yield_when_idle=1)


def test_spawn(host, tally):
    tally.cases(run_spawning(host, "spawn/*"))


@places("iwarp-small+pml/5")
def test_a_guest_within_one_host(host, tally):
    tally.cases(run_spawning(host, "spawn/a_guest_*"))
