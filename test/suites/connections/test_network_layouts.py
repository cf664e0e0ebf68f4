"""Networks as they come, with no parameter set unless the layout is about one."""

import pytest

from testbed.marks import either_pml, on, places
from testbed.scripted_job import ScriptedJob

pytestmark = [places(full="bed/4 bed/5"), either_pml]


def working_job(host, **parameters):
    """Small and large messages pass, and the job tells of its ports and connections."""
    job = host.run_cases("first/crossed", "data/read_only_source", btl_base_verbose=30, **parameters)
    assert job.passed
    return job


@on("rxe")
def test_gid_tables_that_differ_and_have_holes(host, network):
    changes = ["del 10.77.1.2/24", "add 10.90.0.2/24", "add 10.91.0.2/24", "add 10.77.1.2/24", "del 10.90.0.2/24"]
    network.on_n2(" && ".join(f"ip addr {change} dev eth1" for change in changes))
    assert working_job(host).said("connected to rank 1")


def test_ipv6_only(host, network):
    network.on_both("ip -4 addr flush dev eth1 && ip addr add fd77::@/64 dev eth1 nodad")
    assert working_job(host).said("address fd77::2 on eth1")


def test_link_local_addresses_only(host, network):
    network.on_both("ip -4 addr flush dev eth1")
    assert working_job(host).said("address fe80::[0-9a-f:]* on eth1")


@pytest.mark.parametrize("entry", ["eth1.7", "10.78.7.0/24"])
def test_a_vlan(host, network, entry):
    network.on_both("ip link add link eth1 name eth1.7 up type vlan id 7 && ip addr add 10.78.7.@/24 dev eth1.7")
    assert working_job(host, btl_rdma_if_include=entry).said("address 10.78.7.2 on eth1.7")
    assert network.bytes_received("eth1.7") > 200_000


def test_subnets_with_a_route_between_them(host, network):
    network.on_both("ip -4 addr flush dev eth1 && ip addr add 10.8@.0.1/24 dev eth1 &&"
                    " ip route add 10.8$((3 - @)).0.0/24 dev eth1")
    assert working_job(host).said("address 10.82.0.1 on eth1")


def test_a_host_address_on_each_rail_and_routes_chosen_by_source(two_rails, network):
    for rail in 1, 2:
        network.on_both(f"ip addr flush dev eth{rail} && ip addr add 10.8{rail}.0.@/32 dev eth{rail} &&"
                        f" ip route add 10.8{rail}.0.0/16 dev eth{rail} table 10{rail} &&"
                        f" ip rule add from 10.8{rail}.0.@ lookup 10{rail}")
    try:
        job = two_rails.run_cases("script/64_mib", btl_rdma_report=1)
    finally:
        network.on_both("ip rule del lookup 101 && ip rule del lookup 102 && ip route flush table 101 &&"
                        " ip route flush table 102")
    assert job.passed
    assert len(job.lines(r"rank 0 rail .*RDMA [1-9]\d{6,} bytes")) == 2


@on("rxe")
def test_an_address_that_moves_to_another_gid_index_before_first_contact(host, network):
    job = ScriptedJob(host, "script/held_before_contact", btl_rdma_cpc_include="oob", btl_rdma_recovery_timeout=10)
    changes = ["del 10.77.1.2/24", "add 10.90.0.2/24", "add 10.77.1.2/24"]
    network.on_n2(" && sleep 1 && ".join(f"ip addr {change} dev eth1" for change in changes))
    assert job.finish().passed


def test_devices_numbered_in_opposite_order(host, network):
    driver = network.driver
    network.set_devices("none")
    network.on_n1(f"devices --here {driver}0,{driver}1")
    network.on_n2(f"rdma link add {driver}0 type {driver} netdev eth2 &&"
                  f" rdma link add {driver}1 type {driver} netdev eth1")
    assert working_job(host).said(f"n2.*using {driver}0:1: .*address 10.77.2.2")


def test_a_port_with_no_address(two_rails, network):
    network.on_n1("ip addr flush dev eth1")
    assert working_job(two_rails).said(f"connected to rank 1 over {network.driver}1:1")


@pytest.mark.parametrize("rail", [0, 1])
def test_a_port_with_no_peer(two_rails, network, rail):
    """Each rail is tried, since either may be the preferred one."""
    network.lose_packets(f"eth{rail + 1}", 100)
    assert working_job(two_rails).said(f"connected to rank 1 over {network.driver}{1 - rail}:1")


def test_two_ports_in_one_subnet(two_rails, network):
    network.on_both("ip -4 addr flush dev eth2 && ip addr add 10.77.1.1@/24 dev eth2")
    assert working_job(two_rails).said(f"using {network.driver}1:1: .*address 10.77.1.12")


def test_different_mtus(host, network):
    network.on_n2("ip link set eth1 mtu 1500")
    assert working_job(host).said("n2.*using .*MTU 1024")


def test_roce_and_iwarp_on_one_host_and_iwarp_on_the_other(host, network):
    network.set_devices("siw1")
    network.on_n1("devices --here rxe0,siw1")
    assert working_job(host).said("connected to rank 1 over siw1:1")


def test_a_sites_gid_index_traffic_class_retries_and_port_range(host):
    job = ScriptedJob(host, "script/held", btl_rdma_gid_index=1, btl_rdma_traffic_class=104, btl_rdma_ack_timeout=20,
                      btl_rdma_retry_count=5, btl_rdma_port_range="20100-20101")
    assert host.run("rdma", "resource", "show", "cm_id").said("state LISTEN .*10.77.1.1:2010[01]")
    assert job.finish().passed
