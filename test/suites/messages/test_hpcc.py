"""HPC Challenge, as Debian ships it. Its bandwidth test takes minutes on the emulated hosts."""

import re

from testbed.marks import either_pml, needs, places

pytestmark = [places(full="bed/4 bed/5 sim/4"), needs(packages="hpcc"), either_pml]


def test_it_reports_success_and_no_error(host, place, scratch):
    order, rows = (240, 1) if place.emulated else (500, 2)
    settings = host.must("cat", "/usr/share/doc/hpcc/examples/_hpccinf.txt")
    for name, value in ("Ns", order), ("Ps", rows):
        settings = re.sub(rf"(?m)^\d+(?= +{name})", str(value), settings)
    (scratch / "hpccinf.txt").write_text(settings)

    assert host.inside(scratch).mpirun("hpcc", ranks=2 * rows).ok
    report = (scratch / "hpccoutf.txt").read_text()
    assert {"Success=1", "MPIRandomAccess_Errors=0", "MPIRandomAccess_LCG_Errors=0"} <= set(report.splitlines())
    assert "FAILED" not in report
    assert "\nEnd of HPC Challenge" in report
