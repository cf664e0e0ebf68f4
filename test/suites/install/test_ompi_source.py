"""configure --with-ompi-source, for an Open MPI that has no development headers."""

import re
import shlex

import pytest

from testbed.marks import needs, only, places
from testbed.source_builds import OPEN_MPI_VERSIONS, UNOPTIMISED, make, new_builder, open_mpi_prefix, open_mpi_tarball

pytestmark = [places(full="host/source host/conda"), needs("mpi-programs tool-programs")]

with_conda = only(lambda place: place.build == "conda")


@pytest.fixture
def builder(host):
    return new_builder(host)


def for_open_mpi(place):
    return f"--with-ompi={open_mpi_prefix(place.build)}"


def misreporting_open_mpi(host, fact, value):
    """A prefix whose ompi_info is the real one, except for the line that begins with `fact`."""
    prefix, real = host.new_directory(), open_mpi_prefix(host.place.build) / "bin/ompi_info"
    (prefix / "bin").mkdir()
    script = f"""#!/bin/sh\n{shlex.quote(str(real))} "$@" | sed 's/^{fact}:.*/{fact}:{value}/'\n"""
    (prefix / "bin/ompi_info").write_text(script)
    (prefix / "bin/ompi_info").chmod(0o755)
    return prefix


@with_conda
@pytest.mark.parametrize("options", [[], ["--with-ompi-source"]], ids=["no option", "no value"])
def test_configure_names_the_tarball_to_get(builder, configure, place, options):
    result = builder.run(configure, for_open_mpi(place), *options)
    assert not result.ok
    assert result.said(r"--with-ompi-source=openmpi-5\.0\.7\.tar\.bz2")


def test_the_source_of_another_release_is_refused(builder, configure, place, scratch):
    version = OPEN_MPI_VERSIONS[place.build]
    builder.must("tar", "-C", scratch, "--strip-components=1", "-xf", open_mpi_tarball(place.build), "--wildcards",
                 "--no-wildcards-match-slash", "*/VERSION", "*/opal/mca/btl/btl.h")
    builder.must("sed", "-i", "s/^release=.*/release=99/", scratch / "VERSION")
    result = builder.run(configure, for_open_mpi(place), f"--with-ompi-source={scratch}")
    assert not result.ok
    assert result.said(rf"source of Open MPI \d\.\d\.99, but {version} is installed")
    assert result.said(f"openmpi-{version}.tar.bz2")


@with_conda
@pytest.mark.parametrize("name, reason", [(".", "not the source of Open MPI"), ("page.html", "tar cannot unpack it")])
def test_what_is_no_source_is_refused(builder, configure, place, scratch, name, reason):
    (scratch / "page.html").write_text("404 Not Found\n" * 100)
    result = builder.run(configure, for_open_mpi(place), f"--with-ompi-source={scratch / name}")
    assert not result.ok
    assert result.said(reason)


def test_a_tree_with_other_options_gives_the_installed_ones_and_stays_as_it_is(builder, configure, place, scratch):
    builder.must("tar", "-C", scratch, "--strip-components=1", "-xf", open_mpi_tarball(place.build))
    builder.inside(scratch).must("./configure", "--enable-debug", "--disable-mpi-fortran", "--disable-io-romio",
                                 "--disable-sphinx", "--without-prrte")
    builder.must("touch", "before")
    assert builder.run(configure, for_open_mpi(place), f"--with-ompi-source={scratch}").ok
    settings = (builder.directory / "build-aux/ompi/opal/include/opal_config.h").read_text()
    assert re.findall(r"#define OPAL_ENABLE_DEBUG (.*)", settings) == ["0"]
    assert builder.must("find", scratch, "-cnewer", "before") == ""


@with_conda
@pytest.mark.parametrize("file, libraries", [
    ("components/mca_btl_rdma.so", ["libopen-pal", "libpmix", "libhwloc", "libibverbs"]),
    ("components/mca_pml_rdma.so", ["libmpi", "libpmix"]),
    ("tools/btl-rdma-check", ["libpmix", "libhwloc", "libibverbs"]),
], ids=["btl", "pml", "btl-rdma-check"])
def test_the_libraries_are_those_of_that_open_mpi(host, place, file, libraries):
    loaded = host.run("ldd", host.build / file)
    for name in libraries:
        (path,) = loaded.find(rf"^\s*{name}\.so\S* => (\S+)")
        assert path.startswith(f"{open_mpi_prefix(place.build)}/")


@pytest.mark.parametrize("fact, value, difference", [
    ("option:debug", "yes", "with --enable-debug, but the job's opal_object_t has 16 bytes"),
    ("options:mpi-max-object-name", 128, r"but the job's opal_datatype_t has \d+ bytes"),
], ids=["debug", "longer names"])
def test_a_plugin_for_other_options_declines(host, builder, configure, place, fact, value, difference):
    builder.must(configure, f"--with-ompi={misreporting_open_mpi(host, fact, value)}",
                 f"--with-ompi-source={open_mpi_tarball(place.build)}", *UNOPTIMISED)
    make(builder, "plugin")
    mismatched = host.with_components(builder.directory / "components")

    job = mismatched.run_cases("script/any_transport", btl=None)
    assert job.passed
    assert job.said_once("btl_rdma:")
    assert job.said(f"btl_rdma: .*{difference}")

    # One rank, since the mpirun of 5.0.7 can hang if one ends while another is still connecting to it.
    for naming in {"btl": None, "pml": "rdma"}, {"btl": "self,rdma"}:
        named = mismatched.run_cases("script/any_transport", ranks=1, **naming)
        assert named.failed_in_order
        assert named.said(f"btl_rdma: .*{difference}")

    path = f"{open_mpi_prefix(place.build)}/bin:/usr/bin:/bin"
    assert mismatched.with_env(PATH=path).run(host.build / "tools/btl-rdma-info").said(r"^error \[wrong-open-mpi\]")
