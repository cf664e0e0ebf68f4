"""Without an RDMA device, jobs run as before. Also what ompi_info shows, and what the plugin exports."""

from pathlib import Path

import pytest

from testbed.marks import places

pytestmark = places("host/5", quick="host/4")

# This hides any device that this machine has.
HIDDEN = {"btl_rdma_if_exclude": "*"} if any(Path("/sys/class/infiniband").glob("*")) else {}


@pytest.mark.parametrize("pml, btl", [(None, None), ("rdma", None), ("rdma", "self,tcp")])
def test_a_job_runs_without_a_word(host, pml, btl):
    job = host.run_cases("script/any_transport", btl=btl, pml=pml, **HIDDEN)
    assert job.passed
    assert job.said_once(".")


@pytest.mark.parametrize("pml, chosen", [(None, "ob1"), ("^ucx,cm", "ob1"), ("ob1,rdma", "ob1"), ("rdma,ob1", "rdma")])
def test_the_pml_is_chosen_only_if_it_is_named_first(host, pml, chosen):
    job = host.run_cases("script/any_transport", ranks=1, btl=None, pml=pml, pml_base_verbose=10, **HIDDEN)
    assert job.passed
    assert job.find(r"\] selected (\w+) best priority") == [chosen]


def test_btl_base_verbose_says_why_the_plugin_steps_aside(host):
    job = host.run_cases("script/any_transport", ranks=1, btl_base_verbose=10, **HIDDEN)
    assert job.passed
    assert job.said("btl_rdma: skipped .*: .*(no RDMA device|if_exclude)")


def test_ompi_info_describes_every_parameter(host):
    info = host.run("ompi_info", "--param", "btl", "rdma", "--level", 9, "--parsable")
    assert info.ok
    names = set(info.find(r"^mca:btl:rdma:param:btl_rdma_(\w+):value:"))
    assert names >= {
        "retry_count", "ack_timeout", "if_include", "if_exclude", "cpc_include", "cpc_exclude", "oob_if_include",
        "port_range", "loopback", "gid_index", "pkey", "service_level", "traffic_class", "recovery_timeout",
        "eager_limit", "flags",
    }
    assert names <= set(info.find(r"^mca:btl:rdma:param:btl_rdma_(\w+):help:.{12}"))


def test_ompi_info_describes_the_parameter_of_the_pml(host):
    info = host.run("ompi_info", "--param", "pml", "rdma", "--level", 9, "--parsable")
    assert info.ok
    assert info.said("^mca:pml:rdma:param:pml_rdma_unexpected_limit:value:128 MiB$")
    assert info.said("^mca:pml:rdma:param:pml_rdma_unexpected_limit:help:.{12}")


@pytest.mark.parametrize("name, exports", [
    ("mca_btl_rdma.so", [["D", "mca_btl_rdma_component"], ["T", "mca_btl_rdma_shared_transport"]]),
    ("mca_pml_rdma.so", [["D", "mca_pml_rdma_component"]]),
], ids=["btl", "pml"])
def test_only_the_entry_points_are_exported(host, name, exports):
    symbols = host.must("nm", "--dynamic", "--defined-only", host.plugin.with_name(name)).splitlines()
    assert [line.split()[1:] for line in symbols] == exports
