"""The program's signal handlers and masks change nothing in how faults are handled, and stay its own."""

import time

import pytest

from testbed.marks import either_pml, full_only, places
from testbed.scripted_job import ScriptedJob

pytestmark = [places("siw/4", full="siw/5"), either_pml]

TIMEOUT = 5
# These go into mca_base_env_list, whose variables Open MPI passes to every rank.
EARLY_HANDLERS = "CASES_HANDLE_SIGNALS=1"
RAISE_SIGPIPE = "CASES_RAISE_SIGPIPE=1"


def test_handlers_set_after_mpi_init(host, tally):
    pipes = ["signals/sigpipe_in_a_post", "signals/own_pipe"]
    tally.cases(host.run_cases("signals/actions_are_untouched", "condition/handle_signals", *pipes,
                               "condition/default_sigpipe", *pipes, mca_base_env_list=RAISE_SIGPIPE))


@full_only
def test_handlers_set_before_mpi_init(host, tally):
    tally.cases(host.run_cases("signals/sigpipe_in_a_post", "signals/own_pipe", "recovery/*",
                               "signals/actions_are_untouched", mca_base_env_list=f"{RAISE_SIGPIPE};{EARLY_HANDLERS}"))


@pytest.mark.parametrize("case, variables, ranks", [
    pytest.param("script/endless", EARLY_HANDLERS, 2, id="handlers set before MPI_Init"),
    pytest.param("script/endless_with_handlers", None, 2, id="handlers set after MPI_Init", marks=full_only),
    pytest.param("script/endless_with_signals_blocked", None, 2, id="signals blocked", marks=full_only),
    pytest.param("script/endless", EARLY_HANDLERS, 8, id="eight ranks", marks=full_only),
])
def test_a_dead_link_ends_the_job_in_time(host, network, tally, case, variables, ranks):
    job = ScriptedJob(host, case, ranks=ranks, btl_rdma_recovery_timeout=TIMEOUT, mca_base_env_list=variables)
    network.lose_packets("eth1", 100)
    cut = time.monotonic()
    result = job.process.wait()
    seconds = time.monotonic() - cut
    tally.note(f"ended after {seconds:.0f} s")

    assert not result.ok
    assert int(seconds) <= TIMEOUT + 15
    assert result.said(r"^\[n.:.*giving up on rank")
    assert not result.said("handler ran|time limit")


@full_only
def test_a_job_that_has_handlers_outlasts_the_loss_of_all_packets(host, network):
    job = ScriptedJob(host, "script/busy", btl_rdma_report=1, mca_base_env_list=EARLY_HANDLERS)
    network.lose_packets("eth1", 100)
    time.sleep(20)
    network.stop_losing_packets("eth1")
    network.await_traffic("eth1", job.process)
    result = job.finish()
    assert result.passed
    assert result.said("rank [01] peers: .*recoveries [1-9]")
    assert not result.said("handler ran")
