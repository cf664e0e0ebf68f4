"""The ways of single adapters, kernels and sites, on the simulated fabric. Most suites run on each vendor too."""

import pytest

from testbed.marks import either_pml, places
from testbed.scripted_job import run_with_script

pytestmark = [places("ib/4", full="ib/asan"), either_pml]

IWARP_ADAPTERS = ["intel-iwarp", "chelsio"]


@pytest.fixture
def known_ranks(host, scratch):
    """A script finds the id of a rank's process in a file, as in $(<$PIDS/1)."""
    return host.with_env(PIDS=scratch).as_each_rank(f'echo $$ >"{scratch}/$OMPI_COMM_WORLD_RANK"')


@pytest.mark.parametrize("old", [False, True])
def test_fork_protection_is_switched_on_only_where_the_kernel_needs_it(host, old):
    job = host.with_fabric(*["--old-kernel"] * old).with_counts().run_cases("first/crossed")
    assert job.passed
    assert job.counts[-1]["hosts"]["n1"]["fork_inits"] == old


def test_a_device_without_solicited_events_still_serves_a_computing_rank(host, tally):
    tally.cases(host.with_fabric("--no-solicited").run_cases("absent/*", ranks=4, osc="rdma",
                                                             btl_rdma_atomics="emulated"))


@pytest.mark.parametrize("connector", ["oob", "ibcm", "rdmacm"])
def test_ports_that_require_a_global_route_header(host, connector):
    assert host.with_fabric("--grh-required").run_cases("first/crossed", btl_rdma_cpc_include=connector).passed


def test_ibcm_in_a_network_namespace_names_the_cause(host):
    job = host.with_fabric("--namespace").run_cases("first/crossed", btl_rdma_cpc_include="ibcm",
                                                    btl_rdma_recovery_timeout=5)
    assert job.failed_in_order
    assert job.said("Likely cause: the peer is in a network namespace")


def test_a_firewall_before_the_side_channel_is_waited_for_once(host):
    job = host.with_fabric("--drop-tcp=21200-21299").run_cases(
        "counted/one_peer_after_another", ranks=16, btl_rdma_port_range="21200-21299", btl_base_verbose=30)
    assert job.passed
    # Each rank has eight peers on the other host.
    assert 0 < len(job.lines("connector oob.*(found no path in time|no answer)")) <= 2 * 16


def test_a_lost_confirmation_is_made_up_for(host):
    job = host.with_fabric("--lose-rtu").run_cases("counted/one_peer_after_another", btl_rdma_cpc_include="ibcm",
                                                   btl_base_verbose=30)
    assert job.passed
    assert job.seconds < 4


@pytest.mark.parametrize("adapter", IWARP_ADAPTERS)
def test_a_stopped_peer_is_no_dead_link(known_ranks, adapter):
    script = "kill -STOP $(<$PIDS/1); (sleep 12; kill -CONT $(<$PIDS/1)) &"
    assert run_with_script(known_ranks.on_profile(adapter), "script/held_before_contact", script,
                           btl_rdma_recovery_timeout=5).passed


@pytest.mark.parametrize("adapter", IWARP_ADAPTERS)
def test_a_request_on_a_dead_link_holds_up_no_other(host, adapter):
    # The link returns in the end, since a process cannot exit while the driver still has its request.
    script = "switch-port n2 simiw1:1 down; (sleep 6; fabric-counts; switch-port n2 simiw1:1 up) &"
    job = run_with_script(host.on_profile(adapter).with_fabric("--rails=2"), "script/held_before_contact", script)
    assert job.passed
    assert job.counts[0]["hosts"]["n2"]["ports"]["simiw0:1"]["received_bytes"] > 200_000


def test_a_silent_port_mapper_holds_up_no_other_handshake(host):
    job = host.on_profile("intel-iwarp").with_fabric("--port-mapper-silent").run_cases("crowd/all_to_all", ranks=8)
    assert job.passed
    assert job.seconds < 40
