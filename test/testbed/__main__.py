"""The program behind test/run: it collects the tests, builds what they need, and has pytest run them."""

import argparse
import importlib.util
import io
import os
import sys
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import NoReturn

import pytest

from testbed.aliases import ALIASES
from testbed.places import parse_places
from testbed.prepare import prepare
from testbed.selection import phase_of, place_of, suite_of
from testbed.settings import PROCESSORS, SOURCE
from testbed.summary import Summary

SUITES = SOURCE / "test/suites"


def die(reason: str) -> NoReturn:
    print(f"run: {reason}", file=sys.stderr)
    sys.exit(2)


def give_up(what: str) -> NoReturn:
    print(f"not ok {what}\n0 passed, 1 failed")
    sys.exit(1)


def parse_command_line() -> argparse.Namespace:
    """The help is the comment at the head of test/run."""
    parser = argparse.ArgumentParser("run", usage="see --help", add_help=False, allow_abbrev=False)
    for flag in ("--quick", "--full", "--conformance", "--list", "--prepare", "--no-build"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--verbose", "-v", action="store_true")
    parser.add_argument("--in", dest="given_build", type=Path)
    parser.add_argument("-k", dest="expression", default="")
    parser.add_argument("words", nargs="*")
    given = parser.parse_intermixed_args()
    if given.quick and (given.full or given.conformance):
        die("--quick goes with neither --full nor --conformance")
    if given.given_build and not given.given_build.is_dir():
        die("--in needs a directory")
    try:
        given.places = parse_places(" ".join(word for word in given.words if "/" in word))
    except ValueError as error:
        die(str(error))
    given.suites = [ALIASES.get(word, word) for word in given.words if "/" not in word]
    given.suites += ["conformance"] if given.conformance else []
    for suite in set(given.suites) - {path.stem.removeprefix("test_") for path in SUITES.glob("*/test_*.py")}:
        die(f"no suite {suite}; see --list")
    return given


def pytest_arguments(given: argparse.Namespace) -> list[str]:
    arguments = [str(SUITES), "-qq", "-rN", "-o", "console_output_style=classic", "-k", given.expression]
    arguments += [f"--suite={suite}" for suite in given.suites] + [f"--place={place}" for place in given.places]
    arguments += ["--quick"] if given.quick else []
    return arguments + ([f"--given-build={given.given_build.resolve()}"] if given.given_build else [])


def collect(arguments: list[str]) -> list[pytest.Item]:
    tests: list[pytest.Item] = []

    class Collector:
        def pytest_collection_finish(self, session: pytest.Session) -> None:
            tests.extend(session.items)

    with redirect_stdout(io.StringIO()) as log:
        status = pytest.main([*arguments, "--collect-only"], [Collector()])
    if status == pytest.ExitCode.USAGE_ERROR:
        sys.exit(2)
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        print(log.getvalue())
        give_up("the suites can be loaded")
    return tests


def show(tests: list[pytest.Item], one_by_one: bool) -> None:
    for suite in sorted(set(map(suite_of, tests))):
        own = [test for test in tests if suite_of(test) == suite]
        print(f"{suite:<20}", *dict.fromkeys(map(place_of, own)))
        for test in own if one_by_one else []:
            print(f"    {test.name}")


def run(tests: list[pytest.Item], arguments: list[str], verbose: bool) -> int:
    """First come the tests that can share this machine, one on each processor, and then the others in turn."""
    summary = Summary(Counter((suite_of(test), str(place_of(test))) for test in tests), verbose)
    statuses: list[int] = []
    for phase in ("shared", "alone"):
        groups = {(suite_of(test), place_of(test)) for test in tests if phase_of(test) == phase}
        if not groups or pytest.ExitCode.INTERRUPTED in statuses:
            continue
        workers = min(PROCESSORS, len(groups)) if phase == "shared" and importlib.util.find_spec("xdist") else 1
        parallel = ["-p", "xdist.plugin", "-n", str(workers), "--dist", "loadgroup"] if workers > 1 else []
        statuses.append(pytest.main([*arguments, f"--phase={phase}", *parallel], [summary]))
    return summary.conclude(not any(statuses))


def main() -> int:
    given = parse_command_line()
    arguments = pytest_arguments(given)
    os.chdir(SOURCE)
    tests = collect(arguments)
    if not tests:
        die("nothing to run; see --list, with and without --full")
    for suite in set(given.suites) - set(map(suite_of, tests)):
        die(f"nothing to run in {suite}; see --list, with and without --full")
    if given.list:
        show(tests, given.verbose)
        return 0
    if not (given.no_build or given.given_build or prepare(tests)):
        give_up("the tests can be built")
    return 0 if given.prepare else run(tests, arguments, given.verbose)


sys.exit(main())
