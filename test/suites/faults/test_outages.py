"""Jobs ride out what happens to their links and peers, or end with the reason."""

import time

import pytest

from testbed.marks import either_pml, full_only, places
from testbed.scripted_job import ScriptedJob
from testbed.settings import FULL

pytestmark = [places("rxe/4", full="bed/4 bed/5"), either_pml]

# Under --full the jobs keep the default, which is 60 s.
TIMEOUT = 60 if FULL else 5
PATIENCE = {} if FULL else {"btl_rdma_recovery_timeout": TIMEOUT}


def busy_job(host, case="script/busy", **parameters):
    return ScriptedJob(host, case, btl_rdma_report=1, **parameters)


def assert_survives(job):
    result = job.finish()
    assert result.passed
    assert not result.said("giving up")
    return result


def assert_recovers(job):
    result = assert_survives(job)
    assert result.said("rank [01] peers: .*recoveries [1-9]")
    return result


def fail_over(network, job, failing, remaining):
    network.await_traffic(failing, job.process)
    network.pull_cable(failing)
    # The first 2 MiB may have been on their way before the cable was pulled.
    for _ in range(2):
        network.await_traffic(remaining, job.process)


def signal_ranks_on_n2(network, signal):
    network.on_n2(f"kill -{signal} $(pgrep -x cases)")


@pytest.fixture(autouse=True)
def kernel_queue_pairs(network):
    """A failure's output shows whether the queue pairs of the kernel's connection manager were still alive."""
    yield
    print(*(line for line in network.on_both("rdma resource show qp").splitlines() if "GSI" in line), sep="\n")


def test_the_only_link_down_for_10_s(host, network, tally):
    job = busy_job(host)
    network.pull_cable("eth1")
    time.sleep(10)
    network.plug_cable("eth1")
    network.await_traffic("eth1", job.process)
    result = assert_recovers(job)
    tally.add("the job recovers", True)
    with tally.case("the loss and the return are told once"):
        for name in "n1", "n2":
            about_the_rail = rf"^\[{name}.*20[0-9-]{{8}} [0-9:]{{8}}: rail {network.driver}0:1 .* "
            assert result.said_once(about_the_rail + "was lost")
            assert result.said_once(about_the_rail + "is back")


@pytest.mark.parametrize("case, peer_is_stopped", [
    pytest.param("script/busy", False, id="both ranks send"),
    pytest.param("script/rank_0_only_receives", True, id="a rank only receives", marks=full_only),
])
def test_a_link_that_stays_down_ends_the_job_in_time(host, network, scratch, tally, case, peer_is_stopped):
    job = ScriptedJob(host, case, btl_rdma_report_dir=scratch / "reports", **PATIENCE)
    if peer_is_stopped:
        signal_ranks_on_n2(network, "STOP")
    network.pull_cable("eth1")
    pulled = time.monotonic()
    result = job.process.wait()
    seconds = time.monotonic() - pulled
    tally.note(f"ended after {seconds:.0f} s")

    assert not result.ok
    assert int(seconds) <= TIMEOUT + 15
    port = rf"{network.driver}0:1 \(10.77.1..\)"
    assert result.said(rf"^\[n.:.*giving up on rank . on host n.: .*{port} to {port} broke \(.*completion.*;"
                       " likely cause: ")
    assert not result.said("time limit")
    reports = [path.read_text() for path in scratch.glob("reports/*.json")]
    assert any('"outcome": "failed", "reason": "giving up' in report for report in reports)


@full_only
def test_2_percent_packet_loss(host, network):
    job = busy_job(host)
    network.lose_packets("eth1", 2)
    for _ in range(2):
        network.await_traffic("eth1", job.process)
    assert_survives(job)


@full_only
def test_the_rails_fail_in_turn(two_rails, network):
    job = busy_job(two_rails)
    fail_over(network, job, "eth1", "eth2")
    network.plug_cable("eth1")
    fail_over(network, job, "eth2", "eth1")
    network.plug_cable("eth2")
    network.await_traffic("eth2", job.process)
    assert_recovers(job)


@full_only
def test_emulated_atomics_are_exact_through_the_loss_of_a_rail(two_rails, network):
    job = busy_job(two_rails, "script/adding", osc="rdma", btl_rdma_atomics="emulated")
    fail_over(network, job, "eth2", "eth1")
    assert_recovers(job)


@full_only
def test_all_packets_lost_for_20_s(host, network):
    job = busy_job(host)
    network.lose_packets("eth1", 100)
    time.sleep(20)
    network.stop_losing_packets("eth1")
    network.await_traffic("eth1", job.process)
    assert_recovers(job)


@full_only
@pytest.mark.parametrize("failing, remaining", [("eth1", "eth2"), ("eth2", "eth1")])
def test_a_rail_down_for_good(two_rails, network, failing, remaining):
    job = busy_job(two_rails)
    fail_over(network, job, failing, remaining)
    assert_recovers(job)


@full_only
@pytest.mark.parametrize("case", ["script/held_before_contact", "script/busy"])
def test_a_peer_stopped_for_90_s(host, network, case):
    job = ScriptedJob(host, case, **PATIENCE)
    signal_ranks_on_n2(network, "STOP")
    if case == "script/held_before_contact":
        job.release()
    time.sleep(90)
    signal_ranks_on_n2(network, "CONT")
    assert not assert_survives(job).said("was lost")


@full_only
def test_the_interface_switched_off_for_10_s(host, network):
    # This leaves Soft-RoCE's connection manager dead for every program, so oob has to make the new connection.
    job = busy_job(host)
    network.on_n1("ip link set eth1 down && sleep 10 && ip link set eth1 up")
    network.await_traffic("eth1", job.process)
    assert_recovers(job)
