"""Which ports a job uses, and what it says of the others."""

import pytest

from testbed.marks import either_pml, emulated, places, simulated

pytestmark = [places("rxe/4", quick="mixed/4", full="rxe/5"), either_pml]


def verbose_job(host, **parameters):
    return host.run_cases("data/synchronous", btl_base_verbose=10, **parameters)


def devices_used(job):
    assert job.passed
    return set(job.find("btl_rdma: using ([^ ]*):1: "))


@pytest.fixture
def both_drivers(host, network):
    network.set_devices("rxe0,siw1")
    return host


@emulated
def test_roce_and_iwarp_are_found_and_told_apart(both_drivers):
    job = verbose_job(both_drivers)
    assert devices_used(job) == {"rxe0", "siw1"}
    assert job.said("using rxe0:1: RoCE, connector rdmacm")
    assert job.said("using siw1:1: iWARP, connector rdmacm")


@emulated
def test_a_real_interface_is_included(both_drivers):
    assert devices_used(verbose_job(both_drivers, btl_rdma_if_include="eth2")) == {"siw1"}


@emulated
def test_a_real_subnet_is_excluded_with_the_reason(both_drivers):
    job = verbose_job(both_drivers, btl_rdma_if_exclude="10.77.2.0/24")
    assert devices_used(job) == {"rxe0"}
    assert job.said("skipped siw1:1: left out by btl_rdma_if_exclude")


@simulated
def test_every_active_port_is_used(host):
    assert devices_used(verbose_job(host)) == {"simib0", "simiw0", "simroce0"}


@simulated
@pytest.mark.parametrize("entry, device", [
    ("simroce0", "simroce0"), ("simib0:1", "simib0"), ("iw0", "simiw0"), ("198.18.8.0/24", "simroce0"),
], ids=["device", "port", "interface", "subnet"])
def test_included(host, entry, device):
    assert devices_used(verbose_job(host, btl_rdma_if_include=entry)) == {device}


@simulated
@pytest.mark.parametrize("entries, left", [
    ("simib0", {"simiw0", "simroce0"}), ("roce0,198.18.12.0/24", {"simib0"}),
], ids=["device", "interface and subnet"])
def test_excluded(host, entries, left):
    assert devices_used(verbose_job(host, btl_rdma_if_exclude=entries)) == left


@simulated
def test_a_partition_is_chosen_by_value(host):
    assert devices_used(verbose_job(host, btl_rdma_if_include="simib0", btl_rdma_pkey="0x8002")) == {"simib0"}


@simulated
def test_a_port_that_is_down_is_skipped(host):
    job = host.mpirun("bash", "-c", 'switch-port n1 simroce0:1 down && exec "$@"', "bash", host.cases_program,
                      "script/any_transport", ranks=1, btl_base_verbose=10)
    assert job.passed
    assert job.said("skipped simroce0:1: the port is down")
    assert job.said("using simib0:1")


@simulated
def test_with_every_port_left_out_it_steps_aside_quietly(host):
    job = host.run_cases("script/any_transport", btl="self,tcp,rdma", btl_rdma_if_exclude="sim*")
    assert job.passed
    assert not job.said("btl_rdma")


@simulated
def test_without_loopback_infiniband_still_reaches_this_host(host):
    job = host.run_cases("group/same_host_by_loopback", ranks=4, btl_rdma_loopback=0, btl_rdma_if_include="simib0")
    assert job.passed


@simulated
def test_without_loopback_ethernet_ports_do_not_reach_this_host(host):
    job = host.run_cases("group/same_host_by_loopback", ranks=4, btl_rdma_loopback=0, btl_rdma_if_exclude="simib0")
    assert job.failed_in_order
    assert job.said("unable to reach")


@simulated
@pytest.mark.parametrize("option", ["--routed", "--small-mtu-host=2", "--no-srq", "--plain-verbs", "--in-order",
                                    "--ports=2"])
def test_a_job_runs_on_an_unusual_fabric(host, option):
    assert host.with_fabric(option).run_cases("data/synchronous", "data/both_ways", "ring/ordinary_payloads").passed
