"""What configure says and obeys, and where "make install" puts the plugin."""

from types import SimpleNamespace

import pytest

from testbed.marks import full_only, needs, places
from testbed.source_builds import UNOPTIMISED, make, make_in_build

pytestmark = [places("host/4", full="host/5"), needs("mpi-programs simulator")]


def without_packages(host, *names):
    """As `host`, but pkg-config knows only the other packages."""
    directory = host.new_directory()
    for path in host.must("pkg-config", "--variable", "pc_path", "pkg-config").strip().split(":"):
        host.must("sh", "-c", 'cp -n "$0"/*.pc "$1" 2>/dev/null; true', path, directory)
    for name in names:
        (directory / f"{name}.pc").unlink(missing_ok=True)
    return host.with_env(PKG_CONFIG_LIBDIR=directory)


@pytest.fixture(scope="module")
def bare(host, configure):
    """A build directory that is configured without the optional libraries, and what configure said."""
    builder = without_packages(host, "librdmacm", "libibumad").inside(host.new_directory())
    summary = builder.run(configure, "--without-hwloc", *UNOPTIMISED)
    assert summary.ok
    return SimpleNamespace(builder=builder, summary=summary)


@pytest.fixture(scope="module")
def bare_build(bare):
    make(bare.builder)
    return bare.builder.directory


def test_configure_summarises_what_it_found(host, configure, scratch):
    summary = host.inside(scratch).run(configure, f"--with-component-dir={scratch}/plugins")
    assert summary.ok
    assert set(summary.find(r"^  (.*?) +yes")) >= {
        "PMIx", "libibverbs", "librdmacm", "libibumad", "hwloc", "RoCE", "iWARP", "AF_IB", "GID table query",
        "extended work requests", "libnl-route-3",
    }
    assert summary.said(r"^  Open MPI +(4\.1|5\.0)\.")
    assert summary.said("^  development headers +/")
    assert summary.find("^  installs into +(.*)") == [f"{scratch}/plugins"]


def test_both_components_are_installed_where_configure_chose_and_removed(host, scratch):
    # The build may have been given another directory, as "make distcheck" does.
    directory = make_in_build(host, "--eval", "chosen: ; @echo $(componentdir)", "chosen").strip()
    make_in_build(host, "install-exec-local", f"DESTDIR={scratch}")
    for name in "mca_btl_rdma.so", "mca_pml_rdma.so":
        assert host.run("cmp", host.plugin.with_name(name), f"{scratch}{directory}/{name}").ok
    make_in_build(host, "uninstall-local", f"DESTDIR={scratch}")
    assert not list(scratch.glob("**/*.so"))


@pytest.mark.parametrize("option, reason", [
    ("--with-ompi=/nonexistent", "there is no"),
    ("--with-component-dir=here", "an absolute path"),
    ("--with-module-dir=here", "an absolute path"),
    ("--with-pmix=/nonexistent", "there is no lib/libpmix.so"),
    ("--with-hwloc=/nonexistent", "there is no lib/libhwloc.so"),
    ("--with-ompi-source=/nonexistent", "there is no such tarball or directory"),
])
def test_refused(host, configure, scratch, option, reason):
    result = host.inside(scratch).run(configure, option)
    assert not result.ok
    assert result.said(f"error: {option}: {reason}")


def test_a_missing_optional_part_is_switched_off(bare):
    assert bare.summary.said(r"^  librdmacm +no \(install librdmacm-dev")
    for part in "libibumad", "hwloc", "iWARP":
        assert bare.summary.said(f"^  {part} +no")


def test_the_plugins_directory_is_open_mpis_by_default(host, bare):
    own = host.must("ompi_info", "--parsable", "--path", "pkglibdir").strip().removeprefix("path:pkglibdir:")
    assert bare.summary.find("^  installs into +(.*)") == [own]


@full_only
def test_the_plugin_builds_without_the_optional_parts(host, bare_build):
    libraries = host.run("ldd", bare_build / "components/mca_btl_rdma.so")
    assert libraries.ok
    assert not libraries.said("rdmacm|umad")


@full_only
@pytest.mark.parametrize("profile", ["roce", "iwarp-small"])
def test_btl_rdma_info_says_what_was_not_built(host, bare_build, profile):
    info = host.on_profile(profile).with_env(BTL_RDMA_BUILD=bare_build).run(bare_build / "tools/btl-rdma-info")
    assert info.status == 1
    assert info.said(r"^error \[not-built\]: ")
    assert not info.said("no-address|no-device-node")


def test_a_missing_requirement_names_its_package(host, configure, scratch):
    result = without_packages(host, "libibverbs").inside(scratch).run(configure)
    assert not result.ok
    assert result.said("error: .*install libibverbs-dev")
