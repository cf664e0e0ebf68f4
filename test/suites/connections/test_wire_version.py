"""A job whose hosts have releases with different wire versions."""

import re

import pytest

from testbed.marks import either_pml, only, places
from testbed.settings import FULL, SOURCE

pytestmark = [places(quick="ib/4", full="bed/4 bed/5"), either_pml]


def wire_version():
    headers = "".join(path.read_text() for path in SOURCE.glob("connect/**/*.hpp"))
    (version,) = re.findall(r" kWireVersion = (\d+);", headers)
    return int(version)


@pytest.mark.parametrize("btl", [
    "self,tcp,rdma",
    pytest.param("self,rdma", marks=only(lambda place: FULL or not place.emulated)),
])
def test_it_ends_naming_both_hosts_and_versions(host, btl):
    """Where TCP is allowed, the job must not slip onto it."""
    job = host.run_cases("--next-wire-version", "script/any_transport", btl=btl)
    version = wire_version()
    assert job.failed_in_order
    assert job.said(f"btl_rdma: .*n1 speaks wire version {version} .*n2 speaks wire version {version + 1};")
