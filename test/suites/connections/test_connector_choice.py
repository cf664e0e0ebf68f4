"""Which connector serves which port, and what is said of the others."""

import pytest

from testbed.marks import either_pml, on, places

pytestmark = [places("bed/4", quick="mixed/4 ib-no-ip/4", full="bed/5"), either_pml]


def between_ports(host, port_of_n1, port_of_n2):
    """Runs a job in which each rank has only the one port."""
    script = 'ports=("$1" "$2"); OMPI_MCA_btl_rdma_if_include=${ports[PMIX_RANK]} exec "${@:3}"'
    return host.mpirun("bash", "-c", script, "bash", port_of_n1, port_of_n2, host.cases_program,
                       "script/any_transport", btl_rdma_recovery_timeout=2)


@on("mixed")
def test_each_kind_of_port_has_its_connector(host):
    job = host.run_cases("data/synchronous", btl_base_verbose=10)
    assert job.passed
    assert job.said("using simib0:1: InfiniBand, connector oob")
    assert job.said("using simroce0:1: RoCE, connector rdmacm")
    assert job.said("using simiw0:1: iWARP, connector rdmacm")
    assert job.said("ibcm serves only native InfiniBand; skipped on simroce0:1")
    assert job.said("oob serves RoCE only when named.*; skipped on simroce0:1")
    assert job.said("oob cannot serve iWARP.*; skipped on simiw0:1")


@on("mixed")
def test_an_excluded_connector_is_passed_over(host):
    job = host.run_cases("data/synchronous", btl_base_verbose=10, btl_rdma_cpc_exclude="oob")
    assert job.passed
    assert job.said("using simib0:1: InfiniBand, connector ibcm")
    assert job.said("oob is in btl_rdma_cpc_exclude; skipped on simib0:1")


@on("mixed")
@pytest.mark.parametrize("ports", [("simib0", "simroce0"), ("simroce0", "simiw0")], ids="-".join)
def test_ports_of_different_kinds_are_not_paired(host, ports):
    job = between_ports(host, *ports)
    assert job.failed_in_order
    assert job.said("unable to reach")
    assert not job.said("^sim:")


@on("mixed")
def test_infiniband_subnets_with_no_router_end_the_job(two_rails):
    job = between_ports(two_rails, "simib0", "simib1")
    assert job.failed_in_order
    assert job.said("btl_rdma: .*simib0:1.*simib1:1")
    assert not job.said("^sim:")


@on("ib-no-ip")
def test_ibcm_needs_no_ipoib(host):
    job = host.run_cases("data/synchronous", btl_base_verbose=10, btl_rdma_cpc_exclude="oob")
    assert job.passed
    assert job.said("using simib0:1: InfiniBand, connector ibcm")
    assert job.said("rdmacm needs an IPoIB address; skipped on simib0:1")


@pytest.mark.parametrize("port, connector, reason", [
    pytest.param("simib0:1", "rdmacm", "rdmacm needs an IPoIB address", marks=on("ib-no-ip"), id="rdmacm"),
    pytest.param("rxe0:1", "ibcm", "ibcm serves only native InfiniBand", marks=on("rxe"), id="ibcm"),
    pytest.param("siw0:1", "oob", "oob cannot serve iWARP", marks=on("siw"), id="oob"),
])
def test_a_port_that_none_serves_gets_each_connectors_reason(host, port, connector, reason):
    job = host.run_cases("script/any_transport", ranks=1, btl_rdma_cpc_include=connector)
    assert job.passed
    assert job.said_once("btl_rdma:")
    assert job.said(f"btl_rdma: .*{port}")
    assert job.said(reason)
    assert job.said("(oob|ibcm) is not in btl_rdma_cpc_include")
