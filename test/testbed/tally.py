"""Reports a test case by case, where one program or job runs many."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from testbed.result import Result


class Tally:
    """Each case counts in the total, and a case that fails fails its test once that has run to its end."""

    def __init__(self, item: pytest.Item) -> None:
        self.properties = item.user_properties

    def add(self, name: str, passed: bool) -> None:
        self.properties.append(("ok" if passed else "not ok", name))

    def note(self, text: str) -> None:
        """A figure or remark for test/run --verbose."""
        self.properties.append(("#", text))

    @contextmanager
    def case(self, name: str) -> Iterator[None]:
        """The assertions inside are one case."""
        try:
            yield
        except AssertionError as error:
            print(f"{name}: {error}")
            self.add(name, False)
        else:
            self.add(name, True)

    def cases(self, job: Result, label: str = "") -> None:
        """Takes the lines "ok NAME" and "not ok NAME". The job must have some, and must end with status 0."""
        prefix = f"{label}: " if label else ""
        for line in job.lines("^(not )?ok "):
            self.add(prefix + line.split("ok ", 1)[1], line.startswith("ok"))
        for text in job.find("^# (.*)"):
            self.note(text)
        if not job.passed and not job.said("^not ok "):
            self.add(f"{prefix}the job runs its cases and ends cleanly (status {job.status})", False)

    def gtest(self, program: Result, may_skip: str = "") -> None:
        """A GoogleTest that skips has failed, unless its name matches `may_skip`. Then it does not count."""
        outcomes = re.findall(r"^\[ +(OK|FAILED|SKIPPED) +\] (.*) \(\d+ ms\)$", program.output, re.MULTILINE)
        for outcome, name in outcomes:
            if outcome == "SKIPPED" and re.fullmatch(may_skip, name):
                self.note(f"skipped {name}")
            else:
                self.add(name, outcome == "OK")
        if not (program.ok and outcomes) and not program.said(r"^\[  FAILED  \].* ms\)$"):
            self.add(f"the program runs its tests and ends cleanly (status {program.status})", False)
