"""GPU memory under Open MPI 5.0, with stand-ins for the vendors' libraries."""

import json

import pytest

from testbed.gpus import GPUS, with_gpus
from testbed.marks import either_pml, emulated, full_only, needs, on, only, places, simulated, under_ob1, under_own_pml

pytestmark = [
    places("connectx/5 connectx+pml/5",
           full="connectx/conda connectx-roce-verbs/5 roce/5 broadcom/5 iwarp-small/5 bed/5"),
    needs("mpi-programs tool-programs test/accelerator/vendors"),
    either_pml,
]

REFUSED = "staged through the host, which is slower, since neither dma-buf nor a peer-memory driver"
# The options of the fabric, and the quirks of the GPUs.
WAYS = {
    "dma-buf": ((), ""),
    "peer-memory": (("--peer-memory",), "no-dma-buf"),
    "staging": (("--no-dma-buf",), ""),
}
each_way = pytest.mark.parametrize("way", WAYS)
each_direct_way = pytest.mark.parametrize("way", ["dma-buf", "peer-memory"])
on_connectx = on("connectx")
with_stand_in_components = only(lambda place: place.build != "conda")


def by(way, host, quirks=""):
    options, own_quirks = WAYS[way]
    return with_gpus(host.with_fabric(*options), quirks=f"{own_quirks} {quirks}")


@simulated
@each_way
def test_messages_and_windows(host, place, tally, way):
    # The device of the profile "roce" counts as software, and so has an eager limit above 64 KiB.
    counted = ["staged_gpu/*"] if way == "staging" else [] if place.fabric == "roce" else ["direct_gpu/*"]
    job = by(way, host).run_cases("gpu/*", *counted)
    tally.cases(job)
    with tally.case("each host says once that it stages, and only then"):
        assert len(job.lines(REFUSED)) == (2 if way == "staging" else 0)
        assert len(job.lines("managed, pooled and mapped GPU memory is staged")) == 2
        assert not job.said("served by copying")


@emulated
def test_software_devices_stage(host, tally):
    job = with_gpus(host).run_cases("gpu/*")
    tally.cases(job)
    with tally.case("they say so"):
        assert job.said(REFUSED)


@simulated
@each_way
def test_through_broken_connections(host, tally, scratch, way):
    faulty = by(way, host).with_fabric("--rails=2", "--break=0.01", "--max-breaks=150")
    job = faulty.run_cases("gpu/*", btl_rdma_report_dir=scratch)
    tally.cases(job)
    with tally.case("connections did break"):
        assert sum(json.loads(file.read_text())["counters"]["recoveries"] for file in scratch.iterdir()) >= 20


@on_connectx
@each_direct_way
def test_a_stale_registration_is_caught_only_by_the_allocations_identity(host, way):
    job = by(way, host, "one-identity").run_cases("gpu/address_is_used_again")
    assert job.said("^not ok gpu/address_is_used_again")
    assert not job.said("Signal:|time limit")


@on_connectx
def test_a_runtime_without_identities_gets_no_cache(host, tally):
    tally.cases(by("dma-buf", host, "no-identity").run_cases("gpu/address_is_used_again", "gpu/window"))


@on_connectx
def test_an_adapter_without_dma_buf_takes_peer_memory(host, tally):
    tally.cases(with_gpus(host.with_fabric("--no-dma-buf", "--peer-memory")).run_cases("direct_gpu/messages_*"))


@on_connectx
@with_stand_in_components
@pytest.mark.parametrize("component", ["rocm", "ze"])
def test_other_vendors(host, tally, component):
    tally.cases(with_gpus(host, component).run_cases("direct_gpu/*", "gpu/address_*", "gpu/*managed*",
                                                     "gpu/window_with_gaps"))


@on_connectx
def test_a_gpu_that_needs_a_flush(host, tally):
    tally.cases(by("dma-buf", host, "unordered").run_cases("unordered_gpu/*"))


@on_connectx
def test_the_budget(host, tally):
    job = with_gpus(host).run_cases("small_bar/*", "gpu/messages_between_gpus", "gpu/window_of_each_size",
                                    btl_rdma_gpu_limit="8M")
    tally.cases(job)
    with tally.case("the notice names it"):
        assert job.said("no room to register more memory of GPU 0000:b0:00.0.* 8192 KiB; see btl_rdma_gpu_limit")


@on_connectx
def test_the_budget_is_half_of_the_bar(host, tally):
    script = ('for host in n1 n2; do gpu=$BTL_RDMA_SIM_DIR/$host/bus/pci/devices/0000:b0:00.0; mkdir -p "$gpu";'
              ' printf "0x1000 0x1fff 0x200\\n0x38000000000 0x38000ffffff 0x14220c\\n" >"$gpu/resource"; done;'
              ' exec "$@"')
    tally.cases(with_gpus(host).wrapped_in("bash", "-c", script, "bar").run_cases("small_bar/*"))


@on_connectx
@pytest.mark.parametrize("fabric, cases", [("--one-subnet", "joined_rails/*"), ("--rails=4", "separate_rails/*")])
def test_each_buffer_takes_the_adapter_on_its_switch(host, tally, fabric, cases):
    tally.cases(with_gpus(host.with_fabric(f"--rails={GPUS}", fabric)).run_cases("near_gpu/*", cases))


@on_connectx
def test_rails_that_only_seem_joined(host, tally):
    """Only by trying does the plugin find out that unlike adapters have no cable between them."""
    job = with_gpus(host.with_fabric(f"--rails={GPUS}", "--one-prefix")).run_cases("uncabled_rails/*", "gpu/window*")
    tally.cases(job)
    with tally.case("no link is reported lost"):
        assert not job.said("lost")


@on_connectx
@pytest.mark.parametrize("fabric", ["--one-subnet", "--rails=4"])
def test_the_nearest_adapter_fails(host, tally, fabric):
    tally.cases(with_gpus(host.with_fabric(f"--rails={GPUS}", fabric, "--retry-ms=200")).run_cases("gpu_outage/*"))


@on_connectx
@each_way
def test_threads(host, tally, way):
    tally.cases(by(way, host).run_cases("--threads", "threaded_gpu/*"))


@on_connectx
@under_own_pml
@each_way
def test_receiver_outside_mpi(host, tally, way):
    tally.cases(by(way, host).with_fabric("--rails=2").run_cases("assisted_gpu/*"))


@on_connectx
@under_own_pml
def test_a_staged_source(host, tally):
    tally.cases(by("staging", host).run_cases("staged_source/*"))


@on_connectx
@pytest.mark.parametrize("way", ["dma-buf", "staging"])
def test_a_low_limit_on_locked_memory(host, tally, way):
    tally.cases(by(way, host.with_memlock(8192)).run_cases("gpu/messages_in_flight*", "gpu/messages_from_host",
                                                           "gpu/window_and_origin"))


@on_connectx
@full_only
@each_way
def test_through_ports_that_flap(host, tally, way):
    tally.cases(by(way, host).with_fabric(f"--rails={GPUS}", "--one-subnet", "--flaps=40", "--retry-ms=100")
                .run_cases("gpu/*"))


@on_connectx
def test_without_rdma_read(host, tally):
    tally.cases(with_gpus(host).run_cases("gpu/messages_*", btl_rdma_flags="send,put"))


@on_connectx
@pytest.mark.parametrize("way", ["dma-buf", "staging"])
def test_two_ranks_on_a_host(host, tally, way):
    tally.cases(by(way, host).run_cases("gpu/*window", "gpu/window_and_origin", "gpu/messages_posted*", ranks=4))


@on_connectx
@full_only
def test_without_btl_self(host, tally):
    tally.cases(with_gpus(host).run_cases("gpu/messages_to_oneself", btl="rdma"))


@on("roce")
def test_without_loopback(host, tally):
    tally.cases(with_gpus(host).run_cases("gpu/*window", "gpu/window_and_origin", ranks=4, btl="self,sm,rdma",
                                          btl_rdma_loopback=0))


@on("roce")
def test_reads_that_may_end_short(host, tally):
    tally.cases(with_gpus(host.with_fabric("--soft-roce", "--break=0.01")).run_cases("gpu/messages_between_gpus"))


@on_connectx
def test_told_to_stage(host, tally):
    job = with_gpus(host).run_cases("staged_gpu/*", "gpu/window_and_origin", btl_rdma_gpu=" Staged",
                                    btl_rdma_report=1)
    tally.cases(job)
    with tally.case("the report counts it, and there is no notice"):
        assert job.said(r"rank 1 GPU: 0 bytes direct, [1-9]\d{6,} bytes staged")
        assert not job.said("which is slower")


@on_connectx
def test_told_to_keep_off(host, tally):
    gpu_host = with_gpus(host)
    job = gpu_host.run_cases("gpu/messages_posted*", "gpu/origin_of_window", btl_rdma_gpu="off", btl_rdma_report=1)
    tally.cases(job)
    with tally.case("nothing is direct"):
        assert job.said("rank 1 GPU: 0 bytes direct")
    with tally.case("a window is refused"):
        job = gpu_host.run_cases("gpu/window", btl_rdma_gpu="off")
        assert job.failed_in_order
        assert job.said("MPI_Win_create")


@on_connectx
def test_a_copy_that_fails_ends_the_job_with_the_cause(host, place):
    job = by("staging", host).run_cases("script/gpu_copy_fails")
    if place.own_pml:
        # It leaves the copy to Open MPI's convertor, which aborts.
        assert not job.ok
        assert job.said("Error in accelerator memcpy")
    else:
        assert job.failed_in_order
        assert job.said("btl_rdma: a copy to or from a GPU buffer failed")


@on_connectx
@under_ob1
@pytest.mark.parametrize("options, quirks, settings, way, remedy", [
    ((), "", {}, "dma-buf", None),
    (("--peer-memory",), "no-dma-buf", {}, "peer memory", None),
    (("--peer-memory", "--no-dma-buf"), "", {}, "peer memory", None),
    ((), "no-dma-buf", {}, "staging", "modprobe nvidia-peermem"),
    (("--no-dma-buf",), "", {}, "staging", "Linux 5.12"),
    ((), "", {"OMPI_MCA_btl_rdma_gpu": "staged"}, "staging", "btl_rdma_gpu=auto"),
    ((), "", {"OMPI_MCA_accelerator": "null"}, "none", "support for cuda"),
])
def test_info_lists_the_gpus(host, options, quirks, settings, way, remedy):
    gpu_host = with_gpus(host.with_fabric(f"--rails={GPUS}", *options), quirks=quirks).with_env(**settings)
    gpus = json.loads(gpu_host.run("btl-rdma-info", "--json").find(r"^(\{.*)")[0])["gpus"]
    assert [(gpu["pci_address"], gpu["nearest_devices"], gpu["way"]) for gpu in gpus] == [
        (f"0000:b{index}:00.0", [f"simib{index}"], way) for index in range(GPUS)]
    assert all(remedy in gpu["remedy"] if remedy else gpu["remedy"] is None for gpu in gpus)


@only(lambda place: place.build == "conda")
@under_ob1
def test_info_finds_that_conda_has_switched_cuda_off(host):
    assert with_gpus(host).with_env(OMPI_MCA_opal_cuda_support=None).run("btl-rdma-info").said("opal_cuda_support=1")


@on_connectx
@under_ob1
def test_info_as_text(host):
    text = with_gpus(host.with_fabric("--rails=2"), quirks="no-dma-buf").run("btl-rdma-info").output
    assert "GPU 0000:b1:00.0: NVIDIA\n  nearest   simib1\n  way       staging: the GPU's runtime exports no" in text
    assert "GPU 0000:b3:00.0: NVIDIA\n  nearest   simib0, simib1\n" in text
    assert text.count("\n  remedy    Use NVIDIA's open kernel modules") == GPUS
