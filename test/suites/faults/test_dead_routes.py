"""Ports and devices that die, come late or change, on a simulated fabric whose retries take a device's time."""

import pytest

from testbed.marks import either_pml, only, places
from testbed.scripted_job import run_with_script

pytestmark = [
    places("ib+oob/4 ib+ibcm/4 ib+rdmacm+pml/4",
           full="ib+oob/asan ib+oob/5 connectx+oob/4 connectx+rdmacm/4 connectx-verbs+oob/4 connectx+oob/5"),
    either_pml,
]

with_one_connector = only(lambda place: place.connector == "oob")
MIB = 1 << 20


def survivor(host, case, script, **settings):
    job = run_with_script(host, case, script, **settings)
    assert job.passed
    assert not job.said("giving up")
    return job


def test_one_port_calls_a_host_whose_first_port_is_down(two_rails):
    lopsided = two_rails.with_fabric("--one-subnet")
    lopsided = lopsided.as_each_rank('[ "$OMPI_COMM_WORLD_RANK" = 1 ] || export OMPI_MCA_btl_rdma_if_include=simib0')
    job = survivor(lopsided, "script/held_before_contact", "switch-port n2 simib0:1 down")
    assert job.carried("n2")["simib1:1"] > 0


@pytest.mark.parametrize("late", [["n2"], ["n1", "n2"]], ids=" ".join)
def test_a_port_that_comes_up_late_takes_over(host, late):
    two_ports = host.with_fabric("--ports=2", *(f"--down={name}:simib0:2" for name in late))
    coming_up = "; ".join(f"switch-port {name} simib0:2 up" for name in late)
    script = f"{coming_up}; switch-port n2 simib0:1 down; sleep 1; fabric-counts; sleep 1"
    job = survivor(two_ports, "script/busy", script)
    assert job.carried("n1", since=0)["simib0:2"] > MIB


@with_one_connector
def test_a_peer_that_only_a_dead_port_would_reach_is_left_to_tcp(host):
    apart = host.on_profile("mixed").with_fabric("--down=n2:simib0:1").as_each_rank(
        'export OMPI_MCA_btl_rdma_if_include=simib0,$([ "$OMPI_COMM_WORLD_RANK" = 0 ] && echo simiw0 || echo simroce0)')
    job = apart.run_cases("script/any_transport", btl="self,tcp,rdma", btl_tcp_if_include="eth0")
    assert job.passed
    assert job.said("falling back to another transport")


def test_a_device_that_comes_up_late_becomes_a_rail(two_rails):
    job = survivor(two_rails.with_fabric("--down=n2:simib1:1"), "script/busy",
                   "switch-port n2 simib1:1 up; sleep 6; fabric-counts; sleep 1")
    assert min(job.carried("n1", since=0).values()) > MIB
    assert not job.said("was lost")


@with_one_connector
def test_messages_leave_a_fallback_when_the_fast_port_is_back(two_rails):
    script = "switch-port n2 simib0:1 down; sleep 2; fabric-counts; switch-port n2 simib0:1 up; sleep 4; fabric-counts"
    job = survivor(two_rails.with_fabric("--speed=simib1:10"), "script/small_messages", script + "; sleep 1")
    assert job.counts[0]["hosts"]["n1"]["ports"]["simib1:1"]["sent_bytes"] > MIB
    assert job.carried("n1", since=1)["simib1:1"] == 0
    assert job.carried("n1", since=1)["simib0:1"] > MIB
    for name in "n1", "n2":
        assert job.said_once(rf"^\[{name}.* rail simib0:1 .* was lost")
        assert job.said_once(rf"^\[{name}.* rail simib0:1 .* is back")


@with_one_connector
def test_a_rail_that_dies_again_soon_after_it_was_back_is_not_left_as_back(two_rails):
    port = "switch-port n2 simib0:1"
    job = survivor(two_rails, "script/busy", f"{port} down; sleep 0.5; {port} up; sleep 3; {port} down; sleep 6",
                   ranks=4)
    for name in "n1", "n2":
        news = job.find(rf"^\[{name}.* rail simib0:1 .* (was lost|is back)")
        assert news in (["was lost"], ["was lost", "is back", "was lost"])


@with_one_connector
def test_the_management_port_stands_in_for_eight_dead_rails_and_no_longer(host):
    each_rail = "for rail in $(seq 0 7); do switch-port n2 simib$rail:1 {}; done"
    script = f"{each_rail.format('down')}; sleep 2; fabric-counts; {each_rail.format('up')}; sleep 5; fabric-counts"
    job = survivor(host.on_profile("fat-node"), "script/small_messages", script + "; sleep 1",
                   btl_rdma_cpc_include="oob,ibcm,rdmacm")
    assert job.counts[0]["hosts"]["n1"]["ports"]["simroce0:1"]["sent_bytes"] > MIB
    assert job.carried("n1", since=1)["simroce0:1"] == 0


@with_one_connector
@pytest.mark.parametrize("protocol", [{}, {"btl_rdma_flags": "send,put"}], ids=["read", "write"])
def test_a_message_whose_buffer_is_registered_for_the_rail_that_dies(two_rails, protocol):
    job = survivor(two_rails, "script/held_in_a_rendezvous", "switch-port n2 simib1:1 down; sleep 1", **protocol)
    assert job.said("rail simib1:1 .* was lost")


@pytest.mark.parametrize("change", ["lid", "pkey", "sm"])
def test_a_change_by_the_subnet_manager_is_followed(host, change):
    # A connection with the old service level would break the fabric's rule, so that one changes between two.
    case = "script/held_before_contact" if change == "sm" else "script/busy"
    job = survivor(host.with_fabric("--path-sl"), case, f"change-port n2 simib0:1 {change}; sleep 0.5; fabric-counts",
                   btl_rdma_recovery_timeout=20)
    assert job.carried("n1", since=0)["simib0:1"] > 100_000


@with_one_connector
def test_an_address_that_moves_to_another_gid_index(host):
    roce = host.on_profile("connectx-roce" if host.profile == "connectx" else "roce")
    job = survivor(roce, "script/held_before_contact", "change-port n2 simroce0:1 gid; sleep 0.2",
                   btl_rdma_recovery_timeout=5)
    assert job.carried("n2")["simroce0:1"] > 100_000


@with_one_connector
def test_oob_repairs_on_soft_roce_but_makes_no_first_connection(host):
    # Every handshake of the connection manager fails after the first.
    soft = host.on_profile("roce").with_fabric("--soft-roce", "--fail=connect:3-1000000").with_env(
        OMPI_MCA_btl_rdma_cpc_include=None)
    flap = "switch-port n2 simroce0:1 down; sleep 0.3; switch-port n2 simroce0:1 up; sleep 3"
    job = survivor(soft, "script/busy", f"{flap}; {flap}; {flap}", btl_base_verbose=30)
    connectors = job.find(r"^.n1.*connected to rank 1 over simroce0:1 by (\w+)")
    assert connectors[0] == "rdmacm"
    assert connectors[-1] == "oob"


@pytest.mark.parametrize("removed, left", [("simib0", "simib1"), ("simib1", "simib0")])
def test_a_removed_device_does_not_harm_the_other(two_rails, removed, left):
    job = survivor(two_rails, "script/busy", f"remove-device n2 {removed}; sleep 1; fabric-counts; sleep 1")
    assert job.said_once(f"^.n2.*device {removed} is not used any more")
    assert job.carried("n2", since=0)[f"{left}:1"] > MIB
    before, after = (counts["hosts"]["n2"]["devices"][left]["registrations"] for counts in job.counts)
    assert after > before


@with_one_connector
def test_no_thread_spins_on_a_removed_device(two_rails, scratch):
    # Rank 1 is asleep, so its processor time is that of the plugin's threads. A second has 100 ticks.
    ticks = f"awk '{{print \"ticks\", $14 + $15}}' /proc/$(<{scratch}/1)/stat"
    sleepers = two_rails.as_each_rank(f"echo $$ >{scratch}/$OMPI_COMM_WORLD_RANK")
    script = f"remove-device n2 simib1; sleep 0.5; {ticks}; sleep 2; {ticks}"
    job = survivor(sleepers, "script/rank_0_only_receives", script)
    before, after = map(int, job.find(r"^ticks (\d+)"))
    assert after - before < 50


@with_one_connector
@pytest.mark.parametrize("broken", ["simib0", "simib1"])
def test_a_device_that_cannot_be_set_up_is_skipped(two_rails, broken):
    job = two_rails.with_fabric(f"--broken-device={broken}").run_cases("first/crossed", "script/64_mib")
    assert job.passed
    assert job.said(f"{broken} is not used.*creating a completion queue")


@with_one_connector
def test_atomics_whose_device_is_gone_end_the_job_with_the_remedy(two_rails):
    job = run_with_script(two_rails.with_fabric("--one-adapter", "--retry-ms=500"), "script/adding",
                          "switch-port n2 simib0:1 down; sleep 1", osc="rdma", btl_rdma_recovery_timeout=5)
    assert job.failed_in_order
    assert job.said("giving up on .*btl_rdma_atomics=emulated")
