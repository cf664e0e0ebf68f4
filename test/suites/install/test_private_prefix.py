"""An install into a prefix of its own changes nothing else, and its module file is all that a user needs."""

from types import SimpleNamespace

import pytest

from testbed.marks import alone, needs, on, only, places
from testbed.settings import BUILDS
from testbed.source_builds import UNOPTIMISED, make, make_in_build, new_builder, open_mpi_prefix, open_mpi_tarball

pytestmark = [
    places(full="ib/conda ib/source ib/5 rxe/conda"),
    needs("test/mpi/app conda:install", packages="environment-modules"),
    alone,  # another test's files would count as changes
]


@pytest.fixture(scope="module")
def install(host, place, request):
    """The prefix, and the files outside it that changed."""
    if place.emulated:  # The hosts cannot build, so they take what "make install" has left for them.
        return SimpleNamespace(prefix=BUILDS / "conda/installed")
    builder, prefix, open_mpi = new_builder(host), host.new_directory(), open_mpi_prefix(place.build)
    if place.build == "5":
        options = [f"--with-component-dir={prefix}/lib/btl-rdma"]
    else:
        options = [f"--with-ompi={open_mpi}", f"--with-ompi-source={open_mpi_tarball(place.build)}"]
    builder.must("touch", "before")
    builder.must(request.getfixturevalue("configure"), f"--prefix={prefix}", *options, *UNOPTIMISED)
    make(builder, "install")
    changed = builder.must("find", "/etc", "/opt", "/usr", "/var/lib", open_mpi, "-xdev", "-cnewer", "before")
    return SimpleNamespace(prefix=prefix, changed=changed.splitlines(), builder=builder)


def after_module_load(host, directory, command, name="btl-rdma"):
    user = host.as_installed().with_env(BTL_RDMA_BUILD="/nonexistent", MODULEPATH=directory).within(900)
    return user.run("bash", "-c", f". /usr/share/modules/init/bash && module load {name} && {command}")


@pytest.fixture
def as_user(host, install):
    return lambda command: after_module_load(host, install.prefix / "share/modulefiles", command)


@on("ib")
def test_no_file_outside_the_prefix_changes(install):
    assert install.changed == []


def test_btl_rdma_info_says_ready(as_user):
    info = as_user("btl-rdma-info")
    assert info.ok
    assert info.said("^PML: .* and is chosen")
    assert info.said("^Ready: ")


@pytest.mark.parametrize("options", ["", "--mca pml ob1"], ids=["as it is", "ob1"])
def test_a_job_runs_over_the_plugin(host, as_user, options):
    job = as_user(f"mpirun -H n1,n2 {options} --mca btl_rdma_report 1 {host.build}/test/mpi/app")
    assert job.passed
    assert job.said("^ok rank 1 of")
    assert job.said("rank 1 received: [1-9]")
    assert not job.said("(?i)warning|error|unable")


def test_the_links_can_be_checked(as_user):
    links = as_user("mpirun -H n1,n2 btl-rdma-check")
    assert links.said("^1 link.* 0 broken")


@on("ib")
def test_the_acceptance_run_passes(as_user, scratch):
    run = as_user(f"btl-rdma-accept -H n1,n2 --duration 0.2 -o {scratch}/report")
    assert run.ok
    assert run.said("^PASSED: ")


@on("ib")
def test_uninstalling_leaves_no_file(install):
    make(install.builder, "uninstall")
    assert [path for path in install.prefix.rglob("*") if not path.is_dir()] == []


@only(lambda place: str(place) == "ib/conda")
@needs("tool-programs 4:tool-programs", packages="environment-modules")
def test_builds_for_two_open_mpis_live_side_by_side(host, scratch):
    modules = scratch / "modules"
    for build in "4", "conda":
        make_in_build(host, "install", f"prefix={scratch / build}", f"componentdir={scratch / build}/components",
                      f"moduledir={modules}", build=BUILDS / build)
    names = sorted(path.name for path in (modules / "btl-rdma").iterdir())
    assert len(names) == 2
    for name in names:
        shown = after_module_load(host.on_profile(None), modules, "ompi_info", f"btl-rdma/{name}")
        assert shown.find("^ *Open MPI: (.*)") == [name.partition("-openmpi-")[2]]
        assert shown.find(r"MCA (\w+): rdma ") == ["btl", "osc", "pml"]
