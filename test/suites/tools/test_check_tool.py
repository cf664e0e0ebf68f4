"""btl-rdma-check: the matrix of links, and --stress."""

import json

import pytest

from testbed.marks import emulated, full_only, needs, not_on, on, only, places
from testbed.settings import FULL

pytestmark = [places("ib/4", quick="iwarp-small/4", full="bed/4 bed/5 roce/4 mixed/4 ib/5"), needs("tool-programs")]

IWARP = ("siw", "iwarp-small")


def check(host, options, *further):
    return host.mpirun(host.build / "tools/btl-rdma-check", *options.split(), *further)


def check_hosts(host, count, *options):
    names = ",".join(f"n{number}" for number in range(1, count + 1))
    tool = host.build / "tools/btl-rdma-check"
    return host.with_fabric(f"--hosts={count}").run("mpirun", "-H", names, tool, *options)


def assert_mixes(host, options):
    result = check(host, f"--stress --both-sides --queue-pairs 2 --iterations 150 --segment-size 1000 {options}")
    assert result.ok
    assert result.said("^passed: .*: 600 requests, 600 checked")


@emulated
def test_a_link_that_was_cut_is_named(two_rails, network):
    network.lose_packets("eth2", 100)
    result = check(two_rails, "--timeout 5")
    assert result.status == 1
    assert result.said(f"^BROKEN: n1 {network.driver}1:1 to n2 {network.driver}1:1: ")
    assert result.said("^2 links checked: 1 broken, 0 slow")


@emulated
def test_a_link_that_was_slowed_is_named(two_rails, network):
    network.on_both("tc qdisc add dev eth1 root tbf rate 20mbit burst 16k limit 2m")
    result = check(two_rails, "")
    assert result.status == 1
    assert result.said(f"^SLOW: n1 {network.driver}0:1 to n2 {network.driver}0:1: ")
    assert result.said("^2 links checked: 0 broken, 1 slow")


@on("ib")
def test_every_pair_of_five_hosts_is_checked(host):
    result = check_hosts(host, 5)
    assert result.said(r"^n4 +[0-9.]+ / \d+")
    assert result.said("^10 links checked: 0 broken")
    # The simulated links are as fast as the machine happens to be, so some may be called slow.
    assert result.status == (0 if result.said("^10 links checked: 0 broken, 0 slow") else 1)
    assert not result.said("^sim: ")


@on("ib")
@full_only
def test_35_hosts_get_a_sample(host):
    result = check_hosts(host, 35, "--json")
    links = json.loads("".join(result.lines("^{")))["links"]
    assert len({(link["from"], link["to"]) for link in links}) == len(links) == 68
    assert len({link[end] for link in links for end in ("from", "to")}) == 35
    states = {link["state"] for link in links}
    assert "broken" not in states
    assert result.status == (1 if "slow" in states else 0)
    assert not result.said("^sim: ")


@on("ib")
def test_a_link_below_the_least_bandwidth_is_slow(host):
    result = check(host, "--min-bandwidth 1000000")
    assert result.status == 1
    assert result.said("^SLOW: n1 simib0:1 to n2")


@on(*IWARP)
def test_iwarp_links_are_measured(host):
    result = check(host, "")
    assert result.ok
    assert result.said("^1 links checked: 0 broken")


@on("ib")
def test_options_take_units_and_quotes(host):
    result = check(host, "--stress --timeout 1m --threads default --queue-pairs 0x2", "--segment-size", '"1 KB"',
                   "--iterations", "0517\r", "--transport", "'RC'")
    assert result.ok
    assert result.said("^passed: .*: 1034 requests")


@pytest.mark.parametrize("options, reason", [
    pytest.param(options, reason, marks=where, id=options) for where, options, reason in [
        (on("ib"), "--stress --transport uc --operations read", "uc cannot do read"),
        (on("ib"), "--stress --operations swap", "allowed: .*send, read, write and write-imm"),
        (on("ib"), "--stress --outstanding 65536 --segment-size 8", "simib0:1 cannot do --outstanding"),
        (on("ib"), "--stress --iterations 1,000", 'iterations is "1,000"; allowed: .*no separator'),
        (on("ib"), "--threads 2", "--threads needs --stress"),
        (on(*IWARP), "--stress --operations write-imm", "cannot do write-imm"),
        (on(*IWARP), "--stress --transport uc", "cannot do --transport uc"),
    ]
])
def test_refused(host, options, reason):
    result = check(host, options)
    assert result.status == 2
    assert result.said(reason)


@on("ib")
def test_a_global_route_header(host):
    assert_mixes(host, "--grh --operations send,read,write-imm")


def test_mixed_operations_from_both_sides_with_segments_split(host, place):
    if place.fabric in IWARP:
        assert_mixes(host, "--operations send,read,write --segments 9")
    else:
        assert_mixes(host, "--operations send,read,write,write-imm --segments 40")


full_if_emulated = only(lambda place: FULL or not place.emulated)


@not_on(*IWARP)
@pytest.mark.parametrize("transport, operation", [
    ("rc", "read"),
    pytest.param("rc", "write", marks=full_if_emulated),
    ("rc", "write-imm"),
    pytest.param("uc", "write", marks=full_if_emulated),
    ("uc", "write-imm"),
])
def test_stress(host, place, transport, operation):
    iterations = (200 if FULL else 10) if place.emulated else (10_000 if FULL else 120)
    result = check(host, "--stress --threads 4 --queue-pairs 5 --outstanding 100 --segments 5 --segment-size 10K"
                         f" --iterations {iterations} --transport {transport} --operations {operation}")
    assert result.ok
    assert result.said(f"^passed: .*: {20 * iterations} requests, {20 * iterations} checked, 0 lost, 0 wrong")


@on("rxe")
def test_with_2_percent_loss_uc_counts_losses_and_no_wrong_byte(host, network):
    network.lose_packets("eth1", 2)
    # Each write is one packet: Soft-RoCE takes nothing more on a queue pair once it has lost the rest of a write.
    result = check(host, "--stress --transport uc --operations write,write-imm,send --segments 4 --segment-size 1K"
                         " --iterations 900")
    assert result.status == 1
    assert result.said(r"^LOSSY: .*: 900 requests, 900 checked, [1-9]\d* lost, 0 wrong")
