"""The simulated fabric itself: with programs that others wrote, and by breaking each of its rules."""

import json
import re

import pytest

from testbed.marks import full_only, needs, places
from testbed.ports import free_port
from testbed.settings import SOURCE

pytestmark = [places(quick="host/4"), needs("simulator test/sim/check", packages="rdmacm-utils netpipe-openmpi")]

# How the pingpongs, rping and NetPIPE tell of a wrong byte, some without failing.
CORRUPTION = "invalid data|data mismatch|Integrity check failed"


@pytest.fixture
def expect(host):
    """Runs a command on a fabric, which is given as its options and its profile. The pattern may span lines."""
    def run(fabric, command, pattern, status=0):
        *options, profile = fabric.split()
        result = host.on_profile(profile).with_fabric("--timeout=60", *options).run(*command)
        assert result.status == status
        assert re.search(pattern, result.output.rstrip("\n"), re.DOTALL)
        assert not result.said(CORRUPTION)
    return run


def checks(host, pattern):
    return [host.build / "test/sim/check", f"--gtest_filter={pattern}"]


def pair(server, client):
    """A script that starts the server on n2, and its client on n1 as soon as that gets through."""
    return f"remote n2 {server} & until {client}; do kill -0 $! || break; sleep 0.05; done; wait $!"


def test_ibv_devinfo_lists_each_kind_of_device(expect):
    expect("--no-leaks mixed", ["ibv_devinfo", "-v"],
           r"simib0.*InfiniBand.*simroce0.*198\.18\.8\.1, RoCE v2.*simiw0.*iWARP")


@pytest.mark.parametrize("profile, kind, options", [
    ("ib", "rc", ""), ("ib", "rc", "-e"), ("ib", "rc", "-N"), ("ib", "uc", ""), ("ib", "srq", ""),
    ("ib", "ud", "-s 2048"), ("roce", "rc", "-g 1"), ("roce", "uc", "-g 1"),
])
def test_pingpong(expect, profile, kind, options):
    program = f"ibv_{kind}_pingpong -p {free_port()} -c -n 200 {options}"
    expect(profile, ["bash", "-c", pair(program, f"{program} n2")], "200 iters.*200 iters")


@pytest.mark.parametrize("profile, subnet, options", [
    ("ib", 4, ""), ("roce", 8, ""), ("iwarp-small", 12, ""), ("ib", 4, "-q"), ("roce", 8, "-q"),
])
def test_rping(expect, profile, subnet, options):
    # The verified pings count and the status does not: rping's event thread may read a channel that it has closed.
    client = f"timeout 20 rping -c -a 198.18.{subnet}.2 -C 10 -V -v {options} 2>&1 | grep -E 'ping-9|mismatch'"
    expect(profile, ["bash", "-c", pair(f"rping -s -C 10 {options}", client) + "; true"], "ping data: rdma-ping-9")


def test_netpipes_integrity_check_passes_through_btl_openib(expect):
    job = "mpirun -H n1,n2 --mca pml ob1 --mca btl self,openib --mca btl_openib_allow_ib 1"
    expect("ib", f"{job} NPopenmpi -i -n 5 -u 1000000 -o /dev/null".split(),
           "786433 bytes[^>]*> +Integrity check passed")


def test_mpirun_sees_separate_hosts(expect):
    expect("--hosts=3 ib", ["bash", "-c", "mpirun -H n1,n2,n3 hostname | sort"], "^n1\nn2\nn3$")


@pytest.mark.parametrize("profile", ["ib", "roce", "iwarp-small", "broadcom", "intel-iwarp", "chelsio", "mana",
                                     "fat-node"])
def test_verbs_and_connections_work(host, expect, profile):
    expect(f"--no-leaks --retry-ms=20 {profile}", checks(host, "Any*"), r"PASSED  \] 7 tests")


def test_what_only_infiniband_has_works(host, expect):
    expect("ib", checks(host, "Ib*"), r"PASSED  \] 10 tests")


def test_a_broken_rule_fails_the_run(host, expect, tally):
    (rules,) = host.run(SOURCE / "test/sim/run", "--help").find("^Rules: (.*)")
    fabrics = {"late-flags": "broadcom", "service-level": "--path-sl ib"}
    for rule in rules.replace(",", " ").split():
        with tally.case(rule):
            expect(fabrics.get(rule, "iwarp-small" if rule.startswith("iwarp-") else "ib"),
                   checks(host, f"Breaks*.{rule.replace('-', '_')}"),
                   rf"rule {rule} broken: .*PASSED  . 1 test..sim: the run fails: rule {rule} was broken \d+ times$",
                   status=3)


@pytest.mark.parametrize("fabric", [
    "--scramble ib",
    "--lazy-writes iwarp-small",
    "--latency-us=2000 ib",
    "--break=1 ib",
    "--corrupt=2 --corrupt-sizes=100-200 ib",
    "--flaps=1 --flap-ms=20 ib",
    "--cm-lose=1 ib",
    "--cm-late=1 ib",
    "--cm-duplicate=1 ib",
    "--block-resolve-ms=100 roce",
    "--fail=create_qp:3 ib",
    "--qp-limit=2 ib",
    "--memlock=131072 ib",
    "--routed ib",
    "--speed=simib0:1 ib",
    "--down=n2:simib0:1 ib",
    "--one-prefix --ports=2 ib",
    "--sa-paths=5000 --sa-busy=1 --sa-silent=1 --path-sl ib",
    "--soft-roce --break=1 roce",
    "--no-solicited ib",
    "--grh-required ib",
    "--namespace ib",
    f"--charge-queues --memlock={(2 * 72 + 128) << 10} ib",
    "--device-qps=2 ib",
    "--create-qp-ms=50 ib",
    "--broken-device=simib0 ib",
    "--old-kernel ib",
    "--path-sl --hosts=3 ib",
    "--lose-rtu ib",
    "--block-route-ms=100 ib",
    "--drop-tcp=1-65535 ib",
    "--host-routes roce",
    "--bonded broadcom",
])
def test_an_option_has_its_effect(host, expect, fabric):
    # Each of these checks is named after the first option.
    name = re.match("--([a-z-]+)", fabric)[1].replace("-", "_")
    expect(f"--no-leaks {fabric}", checks(host, f"Fault*.{name}"), r"PASSED  \] 1 test")


@full_only
def test_an_adapter_keeps_up_a_request_for_long(host, expect):
    expect("--timeout=90 chelsio", checks(host, "SlowChelsio.*"), r"PASSED  \] 1 test")


@full_only
def test_a_silent_port_mapper_holds_up_a_call(host, expect):
    expect("--port-mapper-silent chelsio", checks(host, "*.port_mapper_silent"), r"PASSED  \] 1 test")


@pytest.mark.parametrize("fabric, pattern, tests", [
    ("broadcom", "Broadcom.*", 1),
    ("--break=1 broadcom", "BrokenBroadcom.*", 1),
    ("intel-iwarp", "Intel.*:Adapter.*", 4),
    ("chelsio", "Chelsio.*:Adapter.*", 5),
    ("mana", "Mana.*", 2),
    ("sriov-ib", "*.namespace", 1),
    ("--old-kernel ib", "*.too_late_for_fork_protection", 1),
])
def test_a_machine_has_its_ways(host, expect, fabric, pattern, tests):
    expect(f"--no-leaks {fabric}", checks(host, pattern), rf"PASSED  \] {tests} test")


def test_a_virtual_function_requires_a_global_route_header(host, expect):
    expect("sriov-ib", checks(host, "Sriov.*"), r"(requires a global route header.*){2}PASSED  \] 1 test", status=3)


@pytest.mark.parametrize("fabric, change", [("ib", "lid"), ("roce", "gid"), ("ib", "pkey"), ("--path-sl ib", "sm")])
def test_a_port_changes(host, expect, fabric, change):
    expect(f"--no-leaks --retry-ms=20 {fabric}", checks(host, f"Change.{change}"), r"PASSED  \] 1 test")


def test_a_change_that_a_port_cannot_have_is_refused(expect):
    expect("roce", ["change-port", "n1", "simroce0:1", "lid"], "simroce0:1 has no lid to change", status=2)


def test_a_device_is_removed(host, expect):
    expect("--no-leaks --retry-ms=20 ib", checks(host, "Removal.*"), r"PASSED  \] 1 test")


@pytest.mark.parametrize("fabric", ["ib-no-ip", "--no-umad ib"])
def test_umad_can_be_closed(host, expect, fabric):
    expect(fabric, checks(host, "*.closed_umad"), r"PASSED  \] 1 test")


def test_a_leak_fails_the_run(host, expect):
    expect("--no-leaks ib", checks(host, "*.leak"), "leaked 1 qp", status=3)


def test_requests_are_counted(host, expect):
    expect("--counts ib", checks(host, "Any.SendsWrites*"),
           "send_requests=3 send_doorbells=3 receive_requests=1 receive_doorbells=1 completions=4 bytes=70636 ")


def test_fabric_counts_prints_the_counts_so_far(host):
    result = host.on_profile("ib").run("sh", "-c", '"$@" >&2 && fabric-counts', "sh", *checks(host, "Counted.*"))
    assert result.ok
    counts = json.loads(result.find("^({.*})$")[0])
    assert counts["hosts"]["n1"] == {
        "ports": {"simib0:1": {"sent_bytes": 1028, "received_bytes": 300}},
        "devices": {"simib0": {"opens": 2, "registrations": 1, "registered_bytes": 65536, "queue_pairs": 0,
                               "most_queue_pairs": 1, "requests": 4, "atomics": 1, "doorbells": 0, "mmio_bytes": 0,
                               "dma_reads": 0, "dma_writes": 0, "completions": 0}},
        "rnr_waits": 0, "fork_inits": 0}
    assert (counts["sa_queries"], counts["sa_path_records"]) == (1, 1)


def test_retries_take_as_long_as_a_devices(host, expect):
    expect("ib", checks(host, "Retries.*"), r"PASSED  \] 1 test")


def test_fat_node_has_eight_fast_rails_and_a_slow_port(expect):
    expect("fat-node", ["ibv_devinfo", "-v"],
           r"(simib\d.*?4X.*?100\.0 Gbps.*?fe80:0000:0000:0000:.*?){8}simroce0.*1X.*2\.5 Gbps")


@pytest.mark.parametrize("fabric, nodes", [
    ("fat-node", "0 0 0 0 1 1 1 1 0"), ("--numa=simib0:1 --numa=simroce0:0 mixed", "1 -1 0"),
])
def test_devices_are_on_two_sockets(expect, fabric, nodes):
    script = "echo $HWLOC_SYNTHETIC $(cat $BTL_RDMA_SIM_DIR/n2/class/infiniband/*/device/numa_node)"
    expect(fabric, ["sh", "-c", script], f"^pack:2 .* pu:1 {nodes}$")


@pytest.mark.parametrize("option", ["--speed=simib0:7", "--speed=simib1:100", "--numa=simib0:2", "--down=n3:simib0:1"])
def test_an_option_for_what_a_host_lacks_is_refused(expect, option):
    expect(f"{option} ib", ["true"], f"{option}: allowed is ", status=2)


def test_a_run_that_takes_too_long_is_ended(expect):
    expect("--timeout=1 ib", ["sleep", 100], "did not finish", status=124)


def test_the_commands_status_is_the_runs(expect):
    expect("ib", ["sh", "-c", "exit 7"], "^$", status=7)


def test_an_unknown_profile_is_refused(expect):
    expect("infiniband", ["true"], "the profiles are ib, ", status=2)


def test_a_value_out_of_range_is_refused(expect):
    expect("--hosts=0 ib", ["true"], "allowed are 1 to 128", status=2)


def test_an_unknown_host_is_refused(expect):
    expect("ib", ["remote", "n3", "true"], "there is no host n3", status=255)
