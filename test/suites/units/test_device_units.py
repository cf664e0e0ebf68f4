"""The unit tests that need a device, which the simulated fabric gives them."""

from testbed.marks import full_only, needs, on, places

pytestmark = [
    places(quick="ib/4 roce/4 iwarp-small/4 mixed/4", full="sim/4 sim/asan"),
    needs("test/unit/sim_units"),
]


def units(host, pattern):
    return host.run(host.build / "test/unit/sim_units", "--gtest_color=no", f"--gtest_filter={pattern}")


def test_units(host, tally):
    tally.gtest(units(host, "-Slow*:Mlx5/*"))


@on("iwarp-small")
def test_slow_on_iwarp(host, tally):
    tally.gtest(units(host, "SlowOnIwarp.*"))


@on("ib")
@full_only
def test_slow_on_infiniband(host, tally):
    tally.gtest(units(host, "SlowOnInfiniBand.*"))
