"""Path records: from a real OpenSM, and long or late tables on the simulated fabric."""

import pytest

from testbed.marks import needs, places
from testbed.subnet import Subnet

pytestmark = [
    places("host/4"),
    needs("test/sa/paths simulator", packages="opensm ibsim-utils libumad2sim0 infiniband-diags"),
]


@pytest.fixture(scope="module")
def two_nodes(host):
    """ibsim passes only a table's first datagram, in which two records are whole."""
    with Subnet(host, nodes=2) as subnet:
        yield subnet


@pytest.fixture(scope="module")
def four_nodes(host):
    with Subnet(host, nodes=4) as subnet:
        yield subnet


@pytest.mark.parametrize("node", ["h1", "h2"])
def test_the_table_agrees_with_saquery(two_nodes, node):
    paths = two_nodes.paths_by_plugin(node)
    assert len(paths) == 2
    assert paths == two_nodes.paths_by_saquery(node)


@pytest.mark.parametrize("target", ["h2", "h3", "h4"])
@pytest.mark.parametrize("node", ["h1", "h2"])
def test_one_path_agrees_with_saquery(four_nodes, node, target):
    gid = four_nodes.gid(target)
    paths = four_nodes.paths_by_plugin(node, gid)
    assert len(paths) == 1
    assert paths == four_nodes.paths_by_saquery(node, gid)


def test_there_is_no_path_to_an_unknown_port(four_nodes):
    assert four_nodes.paths_by_plugin("h2", "fe80::dead:beef") == []
    assert four_nodes.paths_by_saquery("h2", "fe80::dead:beef") == []


def simulated_query(host, profile, *options):
    return host.on_profile(profile).with_fabric(*options).run(host.build / "test/sa/paths")


@pytest.mark.parametrize("count, options", [(5000, []), (100, ["--sa-busy=3"]), (100, ["--sa-silent=2"])],
                         ids=["long", "busy at first", "silent at first"])
def test_the_whole_table_arrives(host, count, options):
    query = simulated_query(host, "ib", f"--sa-paths={count}", *options)
    assert query.ok
    assert len(set(query.lines(" lid "))) == count
    # The paths to the hosts themselves come last.
    assert query.said("^fe80::200:0:2:1 ")


def test_a_busy_administrator_is_not_asked_for_ever(host):
    query = simulated_query(host, "ib", "--sa-busy=1000")
    assert not query.ok
    assert query.said_once("it is busy")


def test_a_closed_umad_device_is_named(host):
    query = simulated_query(host, "ib-no-ip")
    assert not query.ok
    assert query.said_once("umad device: Permission denied")
