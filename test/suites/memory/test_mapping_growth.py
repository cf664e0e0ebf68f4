"""The mappings and the heap that the plugin adds do not grow with the number of buffers."""

from testbed.marks import either_pml, full_only, places, simulated

pytestmark = [places("ib/4", full="rxe/4"), either_pml]


def test_unwatched_memory(host, tally):
    """Only a real driver pins pages, so only there would a stale registration show in the payload."""
    tally.cases(host.run_cases("unwatched/*"))


@simulated
def test_many_buffers(host, tally):
    # Each has a job of its own, since a buffer at an address that an earlier case used would count as used again.
    for name in host.list_cases("buffers/*", "reused/hits_from_the_third_use"):
        tally.cases(host.run_cases(name))


@simulated
def test_many_buffers_before_linux_6_11(host, tally):
    tally.cases(host.run_cases("first/deny_mapping_queries", "buffers/mapped_and_touched", "unwatched/*",
                               "buffers/each_used_twice"))


@simulated
@full_only
def test_cache_hits_before_linux_6_11(host, tally):
    tally.cases(host.run_cases("first/deny_mapping_queries", "reused/hits_without_queries"))
