"""A peer's unusable sample costs the benchmark that sample alone."""

import pytest
from harness.perftest import seconds_in_row
from harness.report import timings_text

from testbed.marks import needs, places

pytestmark = [places(quick="host/4"), needs(make="")]


def bandwidth(figure):
    return seconds_in_row(["1048576", "12", "0.00", figure, "0.0001"], "bw")


def latency(figure):
    return seconds_in_row(["8", "100", "1.0", "900.0", "2.0", figure], "lat")


def test_perftests_bandwidth_becomes_a_time():
    assert bandwidth("4.00") == 0.25


def test_perftests_latency_becomes_a_time():
    assert latency("250.00") == pytest.approx(0.00025, abs=1e-12)


@pytest.mark.parametrize("figure", ["0.00", "-1.00", "inf", "-nan"])
def test_a_figure_that_is_no_time_is_left_out(figure):
    assert bandwidth(figure) is None
    assert latency(figure) is None


def test_a_peer_that_missed_the_first_round_keeps_its_column():
    rounds = [{"btl/rdma": 1}] + [{"btl/rdma": 1, "late peer": 2}] * 5
    assert "late peer" in timings_text({"rounds": {"latency:8:1": rounds}, "failures": {}})
