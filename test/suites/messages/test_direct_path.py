"""The direct path on the model of ConnectX: beside libmlx5, its switch, and its test at start-up."""

import json

import pytest

from testbed.marks import either_pml, needs, on, places

pytestmark = [places("connectx-roce/4", quick="connectx/4", full="connectx/5 connectx-roce/5 connectx/asan"),
              needs("mpi-programs tool-programs test/unit/sim_units"), either_pml]

VERBOSE = {"btl_base_verbose": 10}
LOOPBACK_FAULTS = [("loopback_data:1", "wrong bytes arrived"), ("loopback_doorbell:1", "a request did not complete")]


def paths_of(job):
    return [line.split(": ")[-1] for line in job.lines("data path of sim")]


def info(host, *options):
    return host.run(host.build / "tools/btl-rdma-info", *options)


@on("connectx")
@pytest.mark.parametrize("cqe_bytes, options", [(64, ["--exact-bus"]), (128, [])])
def test_it_posts_and_polls_as_libmlx5_does(host, tally, cqe_bytes, options):
    tally.gtest(host.with_fabric(*options).with_env(MLX5_CQE_SIZE=cqe_bytes).run(
        host.build / "test/unit/sim_units", "--gtest_color=no", "--gtest_filter=Mlx5/*"))


def test_every_doorbell_of_a_job_is_checked(host):
    job = host.with_fabric("--exact-bus").run_cases("first/crossed", "ring/*", "data/both_ways", **VERBOSE)
    assert job.passed
    assert paths_of(job) == ["direct (mlx5)"] * 2


def test_it_can_be_switched_off(host):
    job = host.run_cases("first/crossed", btl_rdma_direct=0, **VERBOSE)
    assert job.passed
    assert paths_of(job) == ["provider, since btl_rdma_direct is off"] * 2


def test_the_two_paths_talk_to_each_other(host):
    mixed = host.as_each_rank("export OMPI_MCA_btl_rdma_direct=$OMPI_COMM_WORLD_RANK")
    job = mixed.run_cases("first/crossed", "ring/*", "data/both_ways", **VERBOSE)
    assert job.passed
    assert sorted(path.split()[0] for path in paths_of(job)) == ["direct", "provider,"]


@pytest.mark.parametrize("fault, reason", LOOPBACK_FAULTS)
def test_a_failed_test_leaves_the_job_to_the_provider(host, fault, reason):
    job = host.with_fabric(f"--fail={fault}").run_cases("first/crossed", "data/both_ways", **VERBOSE)
    assert job.passed
    assert len(job.lines(f"data path of sim.*: provider, since the direct path failed its test: {reason}")) == 2


@on("connectx")
def test_each_rail_has_it_with_a_global_route_header(host):
    job = host.with_fabric("--rails=2", "--grh-required").run_cases("first/crossed", "data/both_ways", **VERBOSE)
    assert job.passed
    assert paths_of(job) == ["direct (mlx5)"] * 4


@on("connectx")
def test_it_rings_plain_doorbells_where_there_is_no_blueflame(host):
    plain = host.with_fabric("--exact-bus").with_env(MLX5_SHUT_UP_BF=1).with_counts()
    job = plain.run_cases("first/crossed", "ring/ordinary_payloads", **VERBOSE)
    assert job.passed
    assert paths_of(job) == ["direct (mlx5)"] * 2
    device = job.counts[-1]["hosts"]["n1"]["devices"]["simib0"]
    assert device["mmio_bytes"] == 8 * device["doorbells"] > 0


@on("connectx")
def test_the_plugin_does_not_need_libmlx5(host):
    assert "mlx5" not in host.must("ldd", host.build / "components/mca_btl_rdma.so")
    job = host.on_profile("ib").run_cases("first/crossed", **VERBOSE)
    assert job.passed
    assert paths_of(job) == ["provider"] * 2


def test_the_info_tool_names_the_path(host):
    assert info(host).said(r"^  data path direct \(mlx5\)$")
    assert json.loads(info(host, "--json").output)["ports"][0]["data_path"] == "direct"
    switched_off = host.with_env(OMPI_MCA_btl_rdma_direct="off")
    assert info(switched_off).said("^  data path provider, since btl_rdma_direct is off")


def test_the_info_tool_warns_of_a_failed_test(host):
    result = info(host.with_fabric("--fail=loopback_data:1"))
    assert result.ok
    assert result.said(r"^warning \[direct-path\]: sim.*: wrong bytes arrived")
