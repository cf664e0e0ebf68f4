"""The unit tests that need no device."""

from testbed.marks import needs, places

pytestmark = [places(quick="host/4", full="host/asan host/5"), needs("test/unit/units")]


def test_units(host, tally):
    # Containers may deny userfaultfd, mbind and network namespaces, and a kernel may lack VLANs.
    may_skip = r"OwnNetwork\.\w+|Watched\w*\.\w+|Pages\.PreferTheNodeAskedFor"
    tally.gtest(host.run(host.build / "test/unit/units", "--gtest_color=no"), may_skip)
