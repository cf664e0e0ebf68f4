"""Memory that moves, and locked-memory limits. Only real drivers pin pages, so only they can show stale bytes."""

from testbed.marks import either_pml, emulated, full_only, places

pytestmark = [places("rxe/4", full="bed/4 bed/5 mixed/4 mixed/asan"), either_pml]


def test_memory_that_moves(host, tally):
    tally.cases(host.run_cases("moved/*", "raw/*", "undisturbed/*"))


@emulated
def test_an_ordinary_user(host, tally):
    tally.cases(host.with_memlock(8192).run_cases("condition/is_ordinary_user", "raw/*", "limit/*", "tight/*"))


@emulated
def test_with_userfaultfd_denied(host, tally):
    tally.cases(host.with_memlock(8192).run_cases("first/deny_userfaultfd", "condition/is_ordinary_user", "moved/*",
                                                  "cache/*", "undisturbed/*"))


@emulated
@full_only
def test_each_case_sees_stale_bytes_without_invalidation(host, tally):
    """With the hooks silenced and userfaultfd denied, nothing is invalidated."""
    job = host.run_cases("first/deny_userfaultfd", "condition/silence_hooks", "moved/*", "raw/*")
    for name in host.list_cases("moved/*", "raw/*"):
        with tally.case(name):
            assert job.said(f"^# {name}, .* is wrong from")
    assert not job.ok


@emulated
def test_with_no_hooks_nothing_is_cached(host):
    """Raw system calls then go unseen, so any entry that was kept would be stale."""
    assert host.run_cases("first/deny_userfaultfd", "moved/many_threads", "raw/many_threads", memory="^patcher").passed


@emulated
def test_a_limit_of_64_kib_is_explained_once(host):
    job = host.with_memlock(64).run_cases("data/synchronous")
    assert not job.ok
    assert job.said_once(r"^\[n1:.*btl_rdma:")
    assert job.said(r"btl_rdma: .*is 64 KiB, and at least \d+ KiB is needed.*limits.conf.*LimitMEMLOCK")
