"""Once warm, the data path allocates nothing, and takes locks only under MPI_THREAD_MULTIPLE."""

import re

import pytest

from testbed.marks import either_pml, needs, places, under_own_pml

pytestmark = [
    places("ib/4 ib+pml/4", full="roce/4 iwarp-small/4 ib/5"),
    needs("plugin test/mpi/allocations", packages="binutils"),
    either_pml,
]

thread_levels = pytest.mark.parametrize("options", [[], ["--threads"]], ids=["one thread", "threads"])


def start(host, *arguments, **parameters):
    return host.start_mpirun(host.build / "test/mpi/allocations", *arguments, osc="rdma", **parameters)


def judge(host, tally, process, label=""):
    """A failure names the functions of the plugin that made the calls."""
    job = process.wait()
    tally.cases(job, label)
    for kind in "btl", "pml":
        if sites := sorted(set(re.findall(rf"{kind}\+(0x\w+)", job.output))):
            component = host.build / f"components/mca_{kind}_rdma.so"
            print(host.on_profile(None).must("addr2line", "-aCfips", "-e", component, *sites))


@thread_levels
def test_warm_traffic(host, tally, options):
    judge(host, tally, start(host, *options, "first/cold_start_is_counted", "warm/*"))


@under_own_pml
def test_warm_messages_under_funneled(host, tally):
    """Open MPI 4.1 turns its own locks on at this level."""
    judge(host, tally, start(host, "--funneled", "first/cold_start_is_counted", "warm/small", "warm/eager",
                             "warm/flood", "warm/*rendezvous", "warm/every_call"))


@under_own_pml
@pytest.mark.parametrize("options, locks",
                         [([], "no locks"), (["--funneled"], "no locks"), (["--threads"], "locks for")],
                         ids=["one thread", "funneled", "threads"])
def test_the_data_path_is_the_one_for_the_thread_level(host, options, locks):
    """Its own mutex is inlined, so no count sees it. It is compiled only into the path for several threads."""
    job = start(host, *options, "warm/small", btl_base_verbose=10).wait()
    assert job.passed
    assert job.said(f"on the rdma transport, with {locks}")


@thread_levels
def test_warm_emulated_atomics(host, tally, options):
    judge(host, tally, start(host, *options, "warm/atomics", btl_rdma_atomics="emulated"))


def test_traffic_after_a_pause(host, tally):
    # Each kind of traffic must be the first after its pause, so each has a job. They mostly sleep, and run at once.
    names = host.list_cases("idle/*", program=host.build / "test/mpi/allocations")
    jobs = [("one thread", start(host, name)) for name in names]
    jobs.append(("emulated", start(host, "idle/atomics", btl_rdma_atomics="emulated")))
    jobs.append(("threads", start(host, "--threads", "idle/large_rendezvous")))
    for label, process in jobs:
        judge(host, tally, process, label)
