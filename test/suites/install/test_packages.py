"""Builds and installs a clone, the tarball and the packages, outside the checkout. installed_packages runs them."""

import shutil

import pytest

from testbed.marks import alone, needs, only, places
from testbed.settings import BUILDS, PROCESSORS, SOURCE

pytestmark = [
    places(full="host/4 host/5"),
    needs(packages="build-essential debhelper lintian fakeroot rpm git"),
    alone,
]

JOBS = f"-j{PROCESSORS}"
COMPONENTS = ["mca_btl_rdma.so", "mca_pml_rdma.so"]
open_mpi_4 = only(lambda place: place.series == "4")


@pytest.fixture(scope="module")
def work(place):
    """It lies beside the builds, where the Debian 13 root and the emulated hosts can see it."""
    directory = BUILDS / "packages" / place.build
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    return directory


@pytest.fixture(scope="module")
def builder(host, work):
    path = "/usr/lib/ccache:" + host.must("printenv", "PATH").strip()
    return host.inside(work).within(3000).with_env(PATH=path, CCACHE_BASEDIR=work, CCACHE_NOHASHDIR=1)


@pytest.fixture(scope="module")
def clone(builder, work):
    """A clone of the last commit, which is built."""
    builder.must("git", "-c", "safe.directory=*", "clone", f"file://{SOURCE}", "clone")
    builder.inside(work / "clone").must("sh", "-ec", f"./autogen.sh; ./configure; make {JOBS}")
    return work / "clone"


@pytest.fixture(scope="module")
def tarball(builder, clone):
    builder.must("make", "-C", clone, "dist")
    (path,) = clone.glob("btl-rdma-*.tar.gz")
    return path


def components_under(directory):
    return sorted(path.name for path in directory.glob("**/mca_*"))


def unpacked(builder, tarball, directory):
    directory.mkdir(exist_ok=True)
    builder.must("tar", "-C", directory, "-xf", tarball)
    return directory / tarball.name.removesuffix(".tar.gz")


@pytest.fixture(scope="module")
def debian_build(builder, tarball, work):
    builder.inside(unpacked(builder, tarball, work / "debian")).must("dpkg-buildpackage", "-us", "-uc")
    return work / "debian"


def test_a_clone_installs_and_writes_nothing_in_its_tree(builder, clone, work):
    """What "sudo make install" writes there, the tree's owner can no longer rebuild or remove."""
    builder.must("touch", "built")
    assert builder.run("make", "-C", clone, "install", f"DESTDIR={work}/from-clone").ok
    assert components_under(work / "from-clone") == COMPONENTS
    assert builder.must("find", clone, "-newer", "built") == ""


def test_the_tarball_builds_and_installs(builder, tarball, work):
    script = f'./configure; make {JOBS}; make install DESTDIR="$0"'
    assert builder.inside(unpacked(builder, tarball, work)).run("sh", "-ec", script, work / "from-tarball").ok
    assert components_under(work / "from-tarball") == COMPONENTS


def test_the_debian_package_has_both_components(builder, debian_build):
    (package,) = debian_build.glob("btl-rdma_*.deb")
    assert sorted(builder.run("dpkg-deb", "--contents", package).find(r"/(mca_.*)")) == COMPONENTS


def test_the_debian_package_has_all_tools(builder, debian_build):
    (package,) = debian_build.glob("btl-rdma_*.deb")
    tools = builder.run("dpkg-deb", "--contents", package).find(r"/usr/bin/btl-rdma-(.*)")
    assert sorted(tools) == ["accept", "check", "info", "report"]


def test_lintian_has_no_error_or_warning(builder, debian_build):
    (changes,) = debian_build.glob("*.changes")
    assert builder.run("lintian", "--allow-root", "--fail-on", "error,warning", changes).ok


@open_mpi_4
def test_make_distcheck(builder, clone):
    result = builder.run("make", "-C", clone, JOBS, "distcheck")
    assert result.ok
    assert result.said("archives ready for distribution")


@open_mpi_4
def test_the_spec_builds_an_rpm(builder, tarball, work):
    # The build's needs have Fedora's names, so they are not checked here.
    assert builder.run("rpmbuild", "--nodeps", "--define", f"_topdir {work}/rpm", "--define", "ompi_prefix /usr",
                       "-tb", tarball).ok
    files = builder.run("rpm", "-qlp", *work.glob("rpm/RPMS/*/btl-rdma-0*.rpm"))
    assert files.ok
    assert sorted(files.find(r"/(mca_.*)")) == COMPONENTS
    assert files.said("/usr/bin/btl-rdma-check")
    assert files.said("/usr/bin/btl-rdma-accept")
    assert files.said("/usr/bin/btl-rdma-report")
    assert files.said("/btl-rdma/btl-rdma-workload")
    assert files.said("/usr/share/modulefiles/btl-rdma/.*-openmpi-4")
