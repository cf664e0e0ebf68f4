"""Installs and builds what a set of tests needs."""

import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from testbed.places import BUILD_NAMES
from testbed.selection import needs_of, place_of, suite_of
from testbed.settings import SOURCE


def succeeds(script: str | Path, *arguments: str) -> bool:
    return subprocess.run([SOURCE / script, *arguments], cwd=SOURCE, check=False).returncode == 0


def make_targets(tests: list[pytest.Item]) -> dict[str, set[str]]:
    targets = defaultdict(set)
    for test in tests:
        place = place_of(test)
        for word in needs_of(test)["make"].split():
            build, _, target = word.rpartition(":")
            targets[build or place.build].add(target)
        if place.simulated:
            targets[place.simulator_build].add("simulator")
    return targets


def packages(tests: list[pytest.Item], system: str) -> list[str]:
    lists = [needs_of(test)["packages"] for test in tests if place_of(test).system == system]
    return sorted(set(" ".join(lists).split()))


def build_all(tests: list[pytest.Item]) -> bool:
    targets = make_targets(tests)
    for build in filter(targets.get, BUILD_NAMES):
        print(f"Building {build}", file=sys.stderr)
        if not succeeds("test/vm/build", build, *sorted(targets[build])):
            return False
    return "conformance" not in map(suite_of, tests) or succeeds("test/conformance/prepare")


def prepare(tests: list[pytest.Item]) -> bool:
    if not succeeds("test/lib/install", *packages(tests, "4")):
        return False
    if not any(place.emulated or place.system == "5" for place in map(place_of, tests)):
        return build_all(tests)
    # The guests' files are mostly downloads, so they are made while the compiler runs.
    with subprocess.Popen([SOURCE / "test/vm/prepare", *packages(tests, "5")]) as guests:
        return build_all(tests) and guests.wait() == 0
