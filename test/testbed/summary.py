"""A pytest plugin that prints a line for each suite and place, and keeps the total."""

import sys
from collections import Counter, defaultdict
from dataclasses import dataclass

import pytest


@dataclass
class Score:
    tests: int = 0
    passed: int = 0
    failed: int = 0
    seconds: float = 0


class Summary:
    """A test counts once, unless it reports its cases to the tally. Then each of those counts."""

    def __init__(self, expected: Counter[tuple[str, str]], verbose: bool) -> None:
        self.expected, self.verbose = expected, verbose
        self.scores: dict[tuple[str, str], Score] = defaultdict(Score)
        self.reports: dict[str, list[pytest.TestReport]] = defaultdict(list)

    @pytest.hookimpl(tryfirst=True)  # type: ignore[misc]
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str]:
        # These lines take the place of pytest's dots.
        return report.outcome if report.failed or report.when == "call" else "", "", ""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports[report.nodeid].append(report)
        if report.when == "teardown":
            self.count(self.reports.pop(report.nodeid))

    def count(self, reports: list[pytest.TestReport]) -> None:
        properties = [(key, str(value)) for key, value in reports[-1].user_properties]
        key = (dict(properties)["suite"], dict(properties)["place"])
        name = f"{key[0]} {reports[-1].location[2].removeprefix('test_')}"
        seconds = sum(report.duration for report in reports)
        lines = [(kind, f"{name}: {text}") for kind, text in properties if kind in ("ok", "not ok", "#")]
        kinds = {kind for kind, _ in lines}
        if any(report.failed for report in reports):
            lines += [] if "not ok" in kinds else [("not ok", name)]
        elif "ok" not in kinds:
            lines.append(("ok", f"{name} # {seconds:.1f} s"))

        score = self.scores[key]
        score.tests += 1
        score.passed += sum(kind == "ok" for kind, _ in lines)
        score.failed += sum(kind == "not ok" for kind, _ in lines)
        score.seconds += seconds
        for kind, text in lines:
            if self.verbose or kind == "not ok":
                print(kind, text)
        if score.tests == self.expected[key]:
            failures = f"   {score.failed} FAILED" if score.failed else ""
            print(f"{key[0]:<20} {key[1]:<22} {score.passed:4} ok {score.seconds:4.0f} s{failures}")
        sys.stdout.flush()

    def conclude(self, pytest_is_content: bool) -> int:
        """Prints the total, and returns the exit status."""
        scores = self.scores.values()
        passed, failed = sum(score.passed for score in scores), sum(score.failed for score in scores)
        if missing := sum(self.expected.values()) - sum(score.tests for score in scores):
            print(f"not ok {missing} tests did not run to their end")
            failed += abs(missing)
        if not pytest_is_content and not failed:
            print("not ok pytest ends cleanly")
            failed = 1
        print(f"{passed} passed, {failed} failed")
        return 1 if failed else 0
