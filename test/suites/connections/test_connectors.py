"""Each connector on fabrics that are hard to connect on."""

import pytest

from testbed.marks import either_pml, on, only, places
from testbed.settings import FULL

pytestmark = [places("ib+rdmacm/4 iwarp-small/4", quick="ib+oob/4 ib+ibcm/4"), either_pml]

through_the_kernel = only(lambda place: place.connector != "oob")


def all_to_all(host, *fabric_options, **parameters):
    return host.with_fabric(*fabric_options).run_cases("group/all_to_all", ranks=4, **parameters)


def test_across_subnets(host):
    assert all_to_all(host, "--routed").passed


def test_with_a_shortage_of_queue_pairs_that_passes(host):
    assert all_to_all(host, "--fail=create_qp:3-6").passed


@on("ib")
def test_with_different_mtus(host):
    assert all_to_all(host, "--small-mtu-host=2").passed


@on("ib")
def test_in_a_partition_on_a_service_level(host, place):
    pkey = "0xffff" if place.connector == "rdmacm" else "0x8002"
    assert all_to_all(host, btl_rdma_service_level=3, btl_rdma_pkey=pkey).passed


@through_the_kernel
def test_with_resolution_blocked_for_3_s(host):
    assert all_to_all(host, "--block-resolve-ms=3000").passed


@through_the_kernel
@pytest.mark.parametrize("seed", range(1, 31) if FULL else [1, 2])
def test_with_lost_late_and_repeated_events(host, seed):
    faults = ["--cm-lose=0.2", "--cm-late=0.3", "--cm-duplicate=0.5", f"--seed={seed}"]
    assert all_to_all(host, *faults, "--no-leaks").passed


@on("ib")
def test_with_an_administrator_that_is_busy_at_first(host):
    assert all_to_all(host, "--sa-paths=5000", "--sa-busy=2").passed


# Only the side that dials asks for a path, so the count is exact only where the case decides who dials.
@on("ib")
def test_a_busy_administrator_is_asked_again_and_for_one_path_only(host):
    job = host.with_counts().with_fabric("--sa-paths=5000", "--sa-busy=2").run_cases("first/connects_on_first_use")
    assert job.passed
    assert job.counts[-1]["sa_path_records"] == 1


@on("ib")
def test_with_an_administrator_that_never_answers(host):
    assert all_to_all(host, "--sa-silent=1000").passed
