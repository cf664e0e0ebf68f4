"""The unit tests that need no device."""

import pytest

from testbed.marks import needs, only, places
from testbed.places import FOREIGN_PROCESSORS
from testbed.settings import CACHE

pytestmark = [
    places(quick="host/4", full="host/asan host/5 host/clang host/source host/conda host/aarch64 host/ppc64le"),
    needs("test/unit/units"),
]

# Containers may deny userfaultfd, mbind and network namespaces, and a kernel may lack VLANs.
MAY_SKIP = r"OwnNetwork\.\w+|Watched\w*\.\w+|Pages\.PreferTheNodeAskedFor"
# qemu-user serves /proc/self/maps as it was when it was opened, and does not pass this advice of madvise on.
NEED_THE_KERNEL = "Mappings.GiveWholeMappingsAndTheReserveBehind:Pages.AreHugeOnlyWhereThatWastesNothing"


@only(lambda place: place.build not in FOREIGN_PROCESSORS)
def test_units(host, tally):
    tally.gtest(host.run(host.build / "test/unit/units", "--gtest_color=no"), MAY_SKIP)


@only(lambda place: place.build in FOREIGN_PROCESSORS)
# With large pages, qemu-ppc64le faults in the data of libstdc++ before the program starts.
@pytest.mark.parametrize("page_bytes", [4096, pytest.param(65536, marks=only(lambda place: place.build == "aarch64"))])
def test_units_under_qemu(host, place, tally, page_bytes):
    qemu = [f"qemu-{place.build}", "-L", CACHE / place.build, "-p", page_bytes]
    options = ["--gtest_color=no", f"--gtest_filter=-{NEED_THE_KERNEL}"]
    tally.gtest(host.run(*qemu, host.build / "test/unit/units", *options), MAY_SKIP)
