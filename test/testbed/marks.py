"""The markers by which a suite says where it runs and what it needs."""

from collections.abc import Callable

import pytest

from testbed.places import Place
from testbed.settings import FULL


def places(default: str = "", *, quick: str = "", full: str = "", named: str = "") -> pytest.MarkDecorator:
    """A plain run uses `default` and `quick`, and --quick only the latter. --full adds `full`.

    The places in `named` count only when the command line names the suite.
    """
    return pytest.mark.places(default=default, quick=quick, full=full, named=named)


def needs(make: str = "mpi-programs", packages: str = "") -> pytest.MarkDecorator:
    """Make targets are those of the place's build; 4:TARGET names one of the build 4."""
    return pytest.mark.needs(make=make, packages=packages)


def only(condition: Callable[[Place], bool]) -> pytest.MarkDecorator:
    """Elsewhere the test does not exist, so it is neither run nor counted."""
    return pytest.mark.only(condition=condition)


def on(*fabrics: str) -> pytest.MarkDecorator:
    return only(lambda place: place.fabric in fabrics)


def not_on(*fabrics: str) -> pytest.MarkDecorator:
    return only(lambda place: place.fabric not in fabrics)


emulated = only(lambda place: place.emulated)
simulated = only(lambda place: place.simulated)
under_ob1 = only(lambda place: not place.own_pml)
under_own_pml = only(lambda place: place.own_pml)
open_mpi_5 = only(lambda place: place.series == "5")
full_only = only(lambda place: FULL)

# For a suite that runs MPI jobs. Under --full, each of its places counts both with +pml and without.
either_pml = pytest.mark.either_pml

# For a test that fills the processors by itself, or depends on another that runs before it.
alone = pytest.mark.alone
