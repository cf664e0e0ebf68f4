"""Without an RDMA device, jobs run as before. Also what ompi_info shows, and what the plugin exports."""

from pathlib import Path

from testbed.marks import places

pytestmark = places("host/5", quick="host/4")

# This hides any device that this machine has.
HIDDEN = {"btl_rdma_if_exclude": "*"} if any(Path("/sys/class/infiniband").glob("*")) else {}


def test_a_job_runs_without_a_word(host):
    job = host.run_cases("script/any_transport", btl=None, pml=None, **HIDDEN)
    assert job.passed
    assert job.said_once(".")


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


def test_only_the_component_is_exported(host):
    symbols = host.must("nm", "--dynamic", "--defined-only", host.plugin).splitlines()
    assert [line.split()[1:] for line in symbols] == [["D", "mca_btl_rdma_component"]]
