"""The benchmark's statistics and verdicts. An unusable sample costs it that sample alone."""

import itertools

import pytest
from harness import callgrind, grid
from harness.bus import NAMES
from harness.cost_job import JobFailed
from harness.counts import require_rc_mlx5
from harness.grid_report import bus_text, instructions_text, processor_time_text
from harness.grid_summary import Summary, summarise, time_ratio
from harness.own_counts import own_rows, parse_rows, rows_text
from harness.perftest import seconds_in_row
from harness.protocols import BACKLOGS, backlog_text
from harness.report import timings_text
from harness.samples import LEAST_PAIRS, MOST_PAIRS, alternate, ratios
from harness.verdict import verdicts_text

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


def test_the_plugins_two_stacks_are_not_each_others_peers():
    rounds = [{"pml/rdma": 1, "btl/rdma": 2, "pml/ucx": 4}] * 5
    assert [(one.peer, one.mean) for one in ratios(rounds, "pml/rdma")] == [("pml/ucx", pytest.approx(4))]
    assert [(one.peer, one.mean) for one in ratios(rounds, "btl/rdma")] == [("pml/ucx", pytest.approx(2))]


def test_only_a_stack_whose_ratio_is_imprecise_goes_on_with_its_best_peer():
    times = {"pml/rdma": [1, 100], "btl/rdma": [1], "pml/ucx": [2], "mtl/ofi": [3]}
    turns = {stack: itertools.cycle(cycle) for stack, cycle in times.items()}
    rounds = alternate(list(times), lambda stack: next(turns[stack]), quick=False)
    assert [set(one) for one in rounds] == (
        [set(times)] * LEAST_PAIRS + [{"pml/rdma", "pml/ucx"}] * (MOST_PAIRS - LEAST_PAIRS))


def instructions(usual, changed=None, idle=100):
    totals = {cell.key: usual for cell in grid.cells()} | {f"single/blocking-{size}": usual for size in (8, 16, 48)}
    totals |= {f"{level}/idle-{peers}": idle for level in grid.LEVELS for peers in (1, 6)} | (changed or {})
    return {key: {"total": total, "mca_btl_rdma": total / 4, "libmlx5": 10} for key, total in totals.items()}


def counts(plugin, is_quick=False, stack="btl/rdma"):
    return {"is_quick": is_quick, "instructions": {stack: plugin, "pml/ucx": instructions(1000)}}


def bus(**changed):
    usual = {cell.key: dict.fromkeys(NAMES, 1) for cell in grid.cells()}
    plugin = usual | {"multiple/halo-100": dict.fromkeys(NAMES, 1) | changed}
    return {"is_quick": False, "counts": {"btl/rdma": plugin, "pml/ucx": usual}, "failures": {}}


def last_column(table):
    return [row.split("|")[-2].strip() for row in table.splitlines()[2:]]


def verdicts(**parts):
    """The BTL's: of small messages, the mean, an idle call and the bus."""
    return last_column(verdicts_text("connectx", parts).split("\n\n")[1])


def pml_verdicts(**parts):
    """Those that were measured."""
    found = last_column(verdicts_text("connectx", parts).split("\n\n")[0])
    return [verdict for verdict in found if verdict != "not measured"]


def test_the_mean_of_the_grid_is_geometric():
    assert summarise({"a": 0.5, "b": 8, "c": 100}, ["a", "b"]) == Summary(pytest.approx(2), 8, "b")


def test_a_grid_with_a_cell_missing_has_no_mean():
    assert summarise({"a": 0.5}, ["a", "b"]) is None


def test_the_report_has_a_mean_for_each_thread_level_and_for_all():
    text = instructions_text(counts(instructions(1000, {cell.key: 8000 for cell in grid.cells(["funneled"])})))
    assert "| single | 1.000 |" in text
    assert "| funneled | 8.000 |" in text
    assert "| all | 2.000 | 8.000 (0 B, blocking, funneled) |" in text
    assert "| 2,000 B | 8,000 / 1,000 = 8.00 |" in text


@pytest.mark.parametrize("plugin, expected", [
    (instructions(1100, idle=99), ["meets", "meets", "meets"]),
    (instructions(1000, {"single/blocking-16": 1101}, idle=99), ["MISSES", "meets", "meets"]),
    (instructions(1000, {"single/blocking-48": 9000, "multiple/blocking-0": 9000}, idle=99), ["meets"] * 3),
    (instructions(1201, idle=99), ["MISSES", "MISSES", "meets"]),
    (instructions(1000, {"multiple/idle-1": 100}, idle=99), ["meets", "meets", "MISSES"]),
    ({}, ["not measured"] * 3),
])
def test_the_verdict_on_instructions(plugin, expected):
    assert verdicts(counts=counts(plugin)) == [*expected, "not measured"]


def test_a_quick_run_gets_no_verdict():
    assert verdicts(counts=counts(instructions(500), is_quick=True)) == ["not measured"] * 4


@pytest.mark.parametrize("name, expected", [
    ("doorbells", "MISSES"), ("dma_reads", "MISSES"), ("completions", "MISSES"), ("mmio_bytes", "meets"),
])
def test_one_cell_decides_the_verdict_on_the_bus(name, expected):
    assert verdicts(bus=bus(**{name: 1.002}))[3] == expected
    assert ("| 100 B, halo, multiple |" in bus_text(bus(**{name: 1.002}))) == (expected == "MISSES")


def passes(*shares, stack="btl/rdma"):
    return [{stack: 3e-7 * share, "pml/ucx": 3e-7} for share in shares]


def test_the_interval_of_processor_time_is_students():
    # The logarithms to base 2 have a mean of 1 and a standard error of the root of a half; t is 2.776.
    expected = (2, 2 ** (1 - 2.776 * 0.5 ** 0.5), 2 ** (1 + 2.776 * 0.5 ** 0.5))
    assert time_ratio([passes(0.5, 1, 2, 4, 8)], "pml/ucx") == pytest.approx(expected, rel=0.01)


def test_cells_that_share_their_noise_do_not_narrow_the_interval():
    cell = passes(0.5, 1, 2, 4, 8)
    assert time_ratio([cell] * 35, "pml/ucx") == pytest.approx(time_ratio([cell], "pml/ucx"))


def test_a_turn_of_no_time_is_left_out():
    assert time_ratio([passes(2, -1, 2, 0)], "pml/ucx") == pytest.approx((2, 2, 2))
    assert time_ratio([passes(2, -1)], "pml/ucx") is None


def test_the_report_names_the_cell_with_the_most_processor_time():
    cells = {cell.key: passes(1, 1) for cell in grid.cells(["single"])} | {"single/wildcard-24": passes(3, 3)}
    assert "3.00 (3.00–3.00) (24 B, wildcard, single)" in processor_time_text({"passes": cells, "failures": {}})


@pytest.mark.parametrize("plugin, expected", [
    (instructions(699), ["meets", "meets", "meets"]),
    (instructions(690, {cell.key: 720 for cell in grid.cells(["funneled"])}), ["MISSES", "meets", "meets"]),
    (instructions(600, {"funneled/halo-4": 901}), ["meets", "MISSES", "meets"]),
    (instructions(600, {"single/halo-4": 900, "multiple/halo-4": 1000}), ["meets", "meets", "meets"]),
    (instructions(600, {"multiple/halo-4": 1001}), ["meets", "meets", "MISSES"]),
])
def test_the_verdict_on_the_pmls_instructions(plugin, expected):
    assert pml_verdicts(counts=counts(plugin, stack="pml/rdma")) == expected
    assert not pml_verdicts(counts=counts(plugin, stack="btl/rdma"))


def test_on_soft_roce_a_cell_that_is_level_misses():
    parts = {"counts": counts(instructions(999, {"funneled/halo-4": 1000}), stack="pml/rdma")}
    assert last_column(verdicts_text("rxe", parts)) == ["meets", "MISSES", "meets"]


@pytest.mark.parametrize("shares, expected", [((0.9, 0.91, 0.89, 0.9, 0.9), "meets"), ((0.5, 1, 0.9, 1, 1), "MISSES")])
def test_the_whole_interval_of_processor_time_must_be_below_one(shares, expected):
    cells = {cell.key: passes(*shares, stack="pml/rdma") for cell in grid.cells()}
    assert pml_verdicts(processor={"is_quick": False, "passes": cells}) == [expected]


@pytest.mark.parametrize("changed, expected", [
    ({}, ["meets", "meets"]), ({"total": 6001}, ["MISSES", "meets"]), ({"requests": 3.002}, ["meets", "MISSES"]),
])
def test_the_verdict_on_a_rendezvous_counts_every_thread(changed, expected):
    peer = {"total": 6000, "calling_thread": 6000, "requests": 3}
    figures = {"pml/rdma": peer | {"calling_thread": 100} | changed, "pml/ucx": peer}
    assert pml_verdicts(rendezvous={"is_quick": False, "figures": figures}) == expected


@pytest.mark.parametrize("kind", BACKLOGS)
@pytest.mark.parametrize("cost, expected", [(600, "meets"), (601, "MISSES")])
def test_each_kind_of_backlog_decides_the_verdict(kind, cost, expected):
    own = {f"single/{one}-{others}": 500 for one in BACKLOGS for others in (0, 10000)} | {f"single/{kind}-10000": cost}
    part = {"is_quick": False, "figures": {"pml/rdma": own, "pml/ucx": {}}, "failures": {}}
    assert pml_verdicts(backlog=part) == [expected]
    assert f"{cost} / 500 = 1.20" in backlog_text(part)


@pytest.mark.parametrize("times, expected", [
    ((0.98, 1.03), ["meets"]), ((0.5, 0.6), ["meets"]), ((1.02, 1.03), ["MISSES"]), ((0.2, 7), []),
])
def test_within_a_host_only_a_narrow_interval_shows_a_draw(times, expected):
    rounds = [{"pml/rdma": time, "pml/ob1": 1} for time in times * 10]
    assert pml_verdicts(local={"rounds": {"latency:8:1": rounds}, "failures": {}}) == expected
    assert not pml_verdicts(local={"rounds": {"latency:8:1": rounds}, "failures": {"pml/rdma": "it hung"}})


def test_the_plugins_own_counts_are_of_the_worst_cell_and_can_be_pasted():
    rows = own_rows("connectx", {"counts": counts(instructions(1000, {"single/wildcard-4": 2000})), "bus": bus()})
    assert rows["connectx, single, pair"] == [260, 510, 260, 260, 260, 260, 260, 35]
    assert parse_rows(rows_text(rows)) == rows


@pytest.mark.parametrize("functions", ["fn=uct_rc_verbs_ep_am_short", "fn=uct_rc_mlx5_a\nfn=uct_rc_verbs_b", ""])
def test_a_count_of_ucx_off_its_fast_path_is_refused(tmp_path, functions):
    (tmp_path / "dump").write_text(functions)
    with pytest.raises(JobFailed) as refusal:
        require_rc_mlx5([tmp_path / "dump"], None)
    assert "did not use rc_mlx5" in str(refusal.value)


def test_a_cell_counts_and_not_its_warm_up(tmp_path):
    for number, cost in ((2, 900), (10, 300)):
        (tmp_path / f"dump.{number}-01").write_text(
            f"desc: Trigger: Client Request: blocking-0 3\nob=/libmpi.so.40\n0 {cost}\nob=/libsim-mlx5.so\n0 77\n")
    assert callgrind.read_profiles(tmp_path) == {"blocking-0": {"total": 100, "libmpi": 100}}
