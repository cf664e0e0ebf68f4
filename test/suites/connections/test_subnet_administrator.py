"""The subnet administrator is asked little, and what it says is used."""

import pytest

from testbed.marks import alone, either_pml, only, places
from testbed.settings import FULL

pytestmark = [places("ib+oob/4 ib+ibcm/4 ib+rdmacm/4"), either_pml]

by_root_or_user = pytest.mark.parametrize("umad", [[], ["--no-umad"]], ids=["umad open", "umad closed"])


@alone
@by_root_or_user
def test_queries_grow_with_hosts_and_not_with_ranks(host, place, tally, umad):
    hosts, ranks = (8, 64) if FULL else (3, 12)
    job = host.with_fabric(f"--hosts={hosts}", *umad).with_counts().run_cases("crowd/all_to_all", ranks=ranks,
                                                                              hosts=hosts)
    assert job.passed
    tally.note(f"{ranks} ranks on {hosts} hosts: {job.counts[-1]['sa_path_records']} path records")
    assert 0 < job.counts[-1]["sa_path_records"] <= hosts * hosts


@by_root_or_user
def test_each_path_has_its_own_service_level(host, umad):
    assert host.with_fabric("--path-sl", *umad).run_cases("group/all_to_all", ranks=4).passed


@only(lambda place: place.connector == "oob")
def test_a_stuck_ibacm_holds_up_no_handshake(host):
    job = host.with_fabric("--no-umad", "--block-route-ms=20000").within(15).run_cases("first/crossed")
    assert job.passed
