"""With no parameter set, traffic takes the right ports of hosts that have several unequal ones."""

import pytest

from testbed.marks import either_pml, places

pytestmark = [places(quick="ib/4", full="ib/5 ib/asan"), either_pml]

MESSAGES = ("first/crossed", "data/read_only_source")


def busy_ports(job, host="n1"):
    assert job.passed
    return {name for name, carried in job.carried(host).items() if carried}


@pytest.fixture
def fat_node(host):
    return host.on_profile("fat-node").with_counts()


@pytest.mark.parametrize("socket", [0, 1])
def test_messages_take_an_adapter_of_their_own_socket(fat_node, socket):
    job = fat_node.on_sockets(*[socket] * 8).run_cases("group/all_to_all", ranks=8, btl_rdma_report=1)
    assert job.passed
    used = set(job.find(r"rank \d rail (\w+):1: .*; sent [1-9]"))
    assert used == {f"simib{4 * socket + rail}" for rail in range(4)}


def test_the_management_port_carries_nothing(fat_node):
    job = fat_node.on_sockets(0, 1).run_cases(*MESSAGES, "script/64_mib", btl_base_verbose=10)
    assert job.said("using simroce0:1")
    assert busy_ports(job) == busy_ports(job, "n2") == {f"simib{rail}:1" for rail in range(8)}


def test_a_message_is_registered_on_one_device(fat_node):
    job = fat_node.on_sockets(0, 0).run_cases("counted/a_message_is_registered_once")
    assert job.passed
    devices = job.counts[-1]["hosts"]["n1"]["devices"]
    # The best device is set up at the start, and the pair of ranks may be given another.
    assert sum(1 for device in devices.values() if device["registrations"]) <= 2


@pytest.mark.parametrize("slow", ["simib0", "simib1"])
def test_a_rail_of_a_quarter_of_the_speed_gets_its_share(fat_node, tally, slow):
    carried = fat_node.with_fabric("--rails=2", f"--speed={slow}:100").run_cases("script/64_mib").carried("n1")
    share = 1 - carried[f"{slow}:1"] / sum(carried.values())
    tally.note(f"the fast rail carried {share:.1%}")
    assert sum(carried.values()) > 64 << 20
    assert 0.75 <= share <= 0.85


def test_a_much_slower_port_is_no_rail(two_rails):
    job = two_rails.with_fabric("--speed=simib0:10").with_counts().run_cases("script/64_mib")
    assert busy_ports(job) == {"simib1:1"}


def test_a_fast_port_on_the_other_socket_beats_a_near_slow_one(host):
    placed = host.on_profile("mixed").with_fabric("--numa=simroce0:0", "--numa=simib0:1").on_sockets(0, 0)
    job = placed.with_counts().run_cases(*MESSAGES, btl_rdma_if_exclude="simiw0")
    assert busy_ports(job) == {"simib0:1"}


def test_two_fabrics_with_one_prefix_and_ranks_on_opposite_sockets(two_rails):
    planes = two_rails.with_fabric("--one-prefix", "--numa=simib0:0", "--numa=simib1:1").on_sockets(0, 1)
    job = planes.run_cases(*MESSAGES, btl_base_verbose=30)
    assert job.passed
    assert not job.said("simib0:1 to simib1:1|simib1:1 to simib0:1")


@pytest.mark.parametrize("profile", ["broadcom", "intel-iwarp"])
def test_a_host_address_on_each_port_and_routes_by_source(two_rails, profile):
    job = two_rails.on_profile(profile).with_fabric("--host-routes").with_counts().run_cases("script/64_mib")
    assert len(busy_ports(job)) == 2


def test_both_members_of_a_bond_carry_a_large_transfer(host):
    job = host.on_profile("broadcom").with_fabric("--bonded").with_counts().run_cases("script/64_mib")
    assert job.passed
    bond = job.counts[-1]["hosts"]["n1"]["ports"]["simroce0:1"]
    assert min(bond["member0_received_bytes"], bond["member1_received_bytes"]) > (64 << 20) * 2 // 5


@pytest.mark.parametrize("choice", [{"btl_rdma_if_exclude": "simib0"}, {"btl_rdma_if_include": "simib1"}])
def test_a_device_that_is_left_out_is_not_opened(two_rails, choice):
    job = two_rails.with_counts().run_cases("first/crossed", btl_rdma_cpc_include="oob", **choice)
    assert busy_ports(job) == {"simib1:1"}
    assert job.counts[-1]["hosts"]["n1"]["devices"]["simib0"]["opens"] == 0


def test_a_dual_port_adapter_keeps_device_atomics(two_rails):
    job = two_rails.with_fabric("--one-adapter").with_counts().run_cases("atomic/*", ranks=4, osc="rdma")
    assert job.passed
    for counts in job.counts[-1]["hosts"].values():
        assert counts["devices"]["simib0"]["atomics"] > 0
        assert counts["devices"]["simib1"]["atomics"] == 0


def test_a_slow_adapter_does_not_get_the_eager_limit_of_a_software_device(host):
    slow = host.on_profile("broadcom").with_fabric("--speed=simroce0:10")
    assert slow.run_cases("counted/a_message_is_registered_once").passed
