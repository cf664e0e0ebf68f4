"""Each bad parameter gives one message, with its name, its value and what is allowed, and the plugin declines."""

import re

import pytest

from testbed.marks import places

pytestmark = places(quick="mixed/4", full="mixed/asan mixed/5")

BAD_SETTINGS = {
    "retry_count=8": "0 to 7",
    "retry_count=seven": "0 to 7",
    "max_connections=1,024": "no separator",
    "ack_timeout=32": "0 to 31",
    "service_level=16": "0 to 15",
    "traffic_class=256": "0 to 255",
    "recovery_timeout=-1": "[0-9]",
    "gid_index=200": "simroce0:1",
    "pkey=0x0077": "0x8001",
    "pkey=many": "0x",
    "port_range=9-3": "[0-9]",
    "port_range=70000-70001": "65535",
    "atomics=maybe": "emulated",
    "cpc_include=udcm": "oob.*ibcm.*rdmacm",
    "cpc_exclude=rdmacm,udcm": "oob.*ibcm.*rdmacm",
    "if_include=mlx9_9": "simib0:1.*simiw0:1",
    "if_include=simib0:2": "simib0:1",
    "if_include=simib0:one": "ports from 1",
    "if_include=10.0.0.0/33": "subnets",
}


def assert_refused(host, setting, allowed, **others):
    name, value = f"btl_rdma_{setting}".split("=")
    job = host.run_cases("script/any_transport", ranks=1, btl_base_verbose=10, **{name: value}, **others)
    assert job.passed
    assert not job.said("btl_rdma: using")
    assert job.said_once("btl_rdma: .*allowed")
    assert job.said(f'btl_rdma: .*{name}.*"{re.escape(value)}".*{allowed}')


def accepted(host, **parameters):
    job = host.run_cases("data/synchronous", btl_base_verbose=10, **parameters)
    assert job.passed
    assert not job.said("allowed")
    return job


@pytest.mark.parametrize("setting", BAD_SETTINGS)
def test_refused(host, setting):
    assert_refused(host, setting, BAD_SETTINGS[setting])


def test_both_lists_of_ports_are_refused(host):
    assert_refused(host, "if_exclude=simiw0", "btl_rdma_if_include", btl_rdma_if_include="simib0")


def test_both_lists_of_connectors_are_refused(host):
    assert_refused(host, "cpc_exclude=oob", "btl_rdma_cpc_include", btl_rdma_cpc_include="ibcm")


def test_the_message_comes_unasked_once_on_each_host(host):
    job = host.run_cases("script/any_transport", ranks=4, btl="self,tcp,rdma", btl_rdma_retry_count=8)
    assert job.passed
    assert job.said_once(r"^\[n1:.*btl_rdma:")
    assert job.said_once(r"^\[n2:.*btl_rdma:")
    assert job.said('btl_rdma_retry_count is "8"')


def test_the_ends_of_the_ranges_are_accepted(host):
    accepted(host, btl_rdma_retry_count=7, btl_rdma_ack_timeout=31, btl_rdma_service_level=15,
             btl_rdma_traffic_class=255)


def test_lists_tolerate_spaces_and_any_letter_case(host):
    job = accepted(host, btl_rdma_if_include=" SimIB0:1 , SIMROCE0 ", btl_rdma_cpc_include="IbCm , RDMACM ")
    assert job.said("using simib0:1: .*connector ibcm")
    assert job.said("using simroce0:1: .*connector rdmacm")
    assert job.said("skipped simiw0:1")
