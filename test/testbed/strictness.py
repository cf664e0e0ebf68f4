"""A pytest plugin that fails a test which skips, is expected to fail, or asserts nothing."""

from typing import Any

import pytest

HAS_ASSERTED = pytest.StashKey[bool]()


def pytest_runtest_call(item: pytest.Item) -> None:
    # What the fixtures have asserted does not count.
    item.stash[HAS_ASSERTED] = False


def pytest_assertion_pass(item: pytest.Item) -> None:
    item.stash[HAS_ASSERTED] = True


def has_checked_something(item: pytest.Item) -> bool:
    return item.stash.get(HAS_ASSERTED, False) or any(key == "ok" for key, _ in item.user_properties)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[misc]
def pytest_runtest_makereport(item: pytest.Item) -> Any:
    report = (yield).get_result()
    failed_cases = [value for key, value in item.user_properties if key == "not ok"]
    if report.skipped:
        vars(report).pop("wasxfail", None)
        report.outcome, report.longrepr = "failed", f"a test may not skip: {report.longrepr}"
    elif report.when == "call" and report.passed and failed_cases:
        report.outcome, report.longrepr = "failed", "\n".join(f"this case failed: {name}" for name in failed_cases)
    elif report.when == "call" and report.passed and not has_checked_something(item):
        report.outcome, report.longrepr = "failed", "the test asserts nothing"
