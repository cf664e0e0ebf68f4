"""Configures and builds a copy of the source, as an administrator would."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from testbed.host import Host, Word
from testbed.settings import CACHE, CONDA, PROCESSORS

# For a build whose speed does not matter.
UNOPTIMISED = ("--disable-lto", "--enable-werror", "CXXFLAGS=-O0 -g0")
OPEN_MPI_VERSIONS = {"source": "4.1.4", "conda": "5.0.7"}


def make_in_build(host: Host, *arguments: Word, build: Path | None = None) -> str:
    no_autotools = ["ACLOCAL=:", "AUTOCONF=:", "AUTOMAKE=:", "AUTOHEADER=:"]
    return host.on_profile(None).must("make", "-s", "--no-print-directory", "-C", build or host.build, *no_autotools,
                                      *arguments)


def make(builder: Host, *targets: Word) -> None:
    builder.must("make", "-s", f"-j{PROCESSORS}", *targets)


def new_builder(host: Host) -> Host:
    """Runs commands in an empty directory, with no fabric and no setting that names the plugin."""
    return host.on_profile(None).as_installed().inside(host.new_directory())


def open_mpi_prefix(build: str) -> Path:
    return CONDA if build == "conda" else Path("/usr")


def open_mpi_tarball(build: str) -> Path:
    """test/vm/build has downloaded it for that build."""
    return CACHE / f"openmpi_{OPEN_MPI_VERSIONS[build]}.orig.tar.xz"


@pytest.fixture(scope="module")
def configure(host: Host) -> Iterator[Path]:
    """The script in a copy of the source, since Autoconf refuses a tree that has itself been configured."""
    source = host.new_directory()
    make_in_build(host, "distdir", f"distdir={source}")
    yield source / "configure"
    shutil.rmtree(source)
