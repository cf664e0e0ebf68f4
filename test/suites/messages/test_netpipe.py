"""NetPIPE's integrity mode, as Debian ships it."""

from testbed.marks import either_pml, needs, places
from testbed.settings import FULL

pytestmark = [places("siw+pml/4 ib/4", full="bed/4 bed/5 sim/4"), needs(packages="netpipe-openmpi"), either_pml]


def test_every_size_passes_the_integrity_check(host, scratch):
    rounds, largest = (20, 8 << 20) if FULL else (2, 1 << 20)
    job = host.inside(scratch).mpirun("NPopenmpi", "-i", "-n", rounds, "-u", largest)
    assert job.ok
    assert not job.said("failed")
    assert job.said(f" {largest * 3 // 4 + 1} bytes .*Integrity check passed")
