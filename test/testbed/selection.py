"""A pytest plugin that gives each test its places, and keeps the tests that the command line asks for."""

from pathlib import Path
from typing import Any, cast

import pytest

from testbed.places import BUILD_NAMES, PMLS, Place, parse_places
from testbed.settings import FULL


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--suite", action="append", default=[], help="run this suite")
    parser.addoption("--place", action="append", default=[], help="run in this place")
    parser.addoption("--quick", action="store_true", help="run each suite in its quick places")
    parser.addoption("--given-build", type=Path, help="a finished build that stands in for the builds 4 and asan")
    parser.addoption("--phase", choices=("shared", "alone"), help="run the tests that share the machine, or the rest")


def suite_of(item: pytest.Item) -> str:
    return item.path.stem.removeprefix("test_")


def place_of(item: pytest.Item) -> Place:
    return cast(Place, cast(pytest.Function, item).callspec.params["place"])


def needs_of(item: pytest.Item) -> dict[str, Any]:
    marker = item.get_closest_marker("needs")
    return dict(marker.kwargs) if marker else {"make": "mpi-programs", "packages": ""}


def phase_of(item: pytest.Item) -> str:
    """The two emulated hosts fill two cores, and their timing tests need them."""
    return "alone" if place_of(item).emulated or item.get_closest_marker("alone") else "shared"


def places_for(test: pytest.Item) -> list[Place]:
    options = test.config.option
    marker = test.get_closest_marker("places")
    if marker is None:
        raise pytest.UsageError(f"{test.nodeid} has no places")
    asked = parse_places(" ".join(options.place))
    if options.suite and asked:
        return asked
    kinds = {"quick": True, "default": not options.quick, "full": FULL, "named": bool(options.suite)}
    declared = " ".join(marker.kwargs[kind] for kind, counts in kinds.items() if counts)
    if options.given_build:
        declared = declared.replace("/asan", "/4")
    places = parse_places(declared)
    if FULL and test.get_closest_marker("either_pml"):
        places = list(dict.fromkeys(place.with_pml(pml) for place in places for pml in PMLS))
    return [place for place in places if place in asked or not asked]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # None marks a test with no place in this run. With an empty list, pytest would report it as skipped.
    places: list[Place | None] = [*places_for(metafunc.definition)] or [None]
    metafunc.parametrize("place", places, indirect=True, scope="module", ids=str)


def is_wanted(item: pytest.Item) -> bool:
    options, place = item.config.option, place_of(item)
    if place is None or (options.suite and suite_of(item) not in options.suite):
        return False
    if options.given_build and (place.emulated or place.build != "4" or needs_of(item)["packages"]):
        return False
    if options.phase not in (None, phase_of(item)):
        return False
    return all(marker.kwargs["condition"](place) for marker in item.iter_markers("only"))


def running_order(item: pytest.Item) -> tuple[bool, int, str, str]:
    """The tests of one series are together, so that the emulated hosts boot once for it."""
    place = place_of(item)
    return place.emulated, BUILD_NAMES.index(place.build), str(place), suite_of(item)


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_collection_modifyitems(items: list[pytest.Item]) -> Any:
    items[:] = filter(is_wanted, items)
    written_order = {id(item): index for index, item in enumerate(items)}
    for item in items:
        item.user_properties += [("suite", suite_of(item)), ("place", str(place_of(item)))]
        item.add_marker(pytest.mark.xdist_group(f"{suite_of(item)}:{place_of(item)}"))
    yield
    items.sort(key=lambda item: (running_order(item), written_order[id(item)]))
