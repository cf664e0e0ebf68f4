"""The manual's jobs, as typed by an ordinary user with the usual locked-memory limit and the plugin installed."""

import pytest

from testbed.manual import manual_commands
from testbed.marks import needs, open_mpi_5, places
from testbed.settings import SOURCE

pytestmark = [places(full="rxe/4 rxe/5"), needs("plugin tool-programs test/mpi/app")]

COMMANDS = manual_commands(r"^(\w+=\w+ )?mpirun ")
TOOL_COMMANDS = manual_commands("^btl-rdma-(info|report)")
OVER_THE_PLUGIN = "--mca pml rdma --mca btl self,rdma"


def open_mpi_path(host, name):
    return host.must("ompi_info", "--parsable", "--path", name).strip().removeprefix(f"path:{name}:")


@pytest.fixture(scope="module")
def copied(host, network):
    """The plugin and the tools are in their usual directories, and ./app is in the current one."""
    directory = open_mpi_path(host, "pkglibdir")
    network.on_both(f"cp '{host.plugin.parent}'/mca_{{btl,pml}}_rdma.so {directory} &&"
                    f" cp '{host.build}'/tools/btl-rdma-{{info,check,report}} /usr/local/bin")
    work = host.new_directory()
    host.must("cp", host.build / "test/mpi/app", work)
    yield host.as_installed().inside(work).within(900)
    network.on_both(f"rm {directory}/mca_{{btl,pml}}_rdma.so /usr/local/bin/btl-rdma-{{info,check,report}}")


@pytest.fixture
def installed(copied, network, place):
    """As `copied`, and as after "make install", PMIx's settings do not hide the plugin from Open MPI 5.0."""
    if place.series == "5":
        network.on_both(f"'{SOURCE}/tools/unhide-plugins'")
    yield copied
    network.on_both(f"'{SOURCE}/tools/unhide-plugins' --undo")


def as_typed(host, command):
    return host.with_memlock(8192).run("bash", "-c", command)


def assert_ran_over_the_plugin(job):
    assert job.ok
    assert job.said("^ok rank 1 of")
    assert job.said("rank 1 received: [1-9]")


def assert_does_its_job(host, command):
    job = as_typed(host.with_env(OMPI_MCA_btl_rdma_report=1), command)
    if "^rdma" in command:
        assert job.ok
        assert job.said("^ok rank 0")
        assert not job.said("btl_rdma:")
    elif command.endswith("./app"):
        assert_ran_over_the_plugin(job)
        assert job.said("^  No problems were found") == ("btl_rdma_summary" in command)
    elif command.endswith("--transport uc"):
        assert job.said("^(passed|LOSSY): .* 0 wrong")
        assert job.status == (1 if job.said("^LOSSY") else 0)
    else:
        assert job.ok
        assert job.said("^passed: " if "--stress" in command else "^1 link.* 0 broken")


@open_mpi_5
def test_btl_rdma_info_says_that_pmix_settings_hide_the_plugin(copied):
    info = copied.run("btl-rdma-info")
    assert not info.ok
    assert info.said(r"^error \[hidden-plugin\]")
    job = as_typed(copied, f"mpirun -H n1,n2 {OVER_THE_PLUGIN} ./app")
    assert not job.ok
    assert job.said("component was not found")


@open_mpi_5
def test_a_user_can_unhide_the_plugin_without_root(copied, network):
    setting = "opal_mca_base_component_path = SYS_DEFAULT:USER_DEFAULT"
    network.on_both(f"mkdir -p ~/.openmpi && echo '{setting}' >~/.openmpi/mca-params.conf")
    try:
        assert copied.run("btl-rdma-info").ok
        command = f"mpirun -H n1,n2 {OVER_THE_PLUGIN} --mca btl_rdma_report 1 ./app"
        assert_ran_over_the_plugin(copied.run(*command.split()))
    finally:
        network.on_both("rm ~/.openmpi/mca-params.conf")


def test_the_manual_has_mpirun_commands():
    assert len(COMMANDS) >= 5


@pytest.mark.parametrize("command", COMMANDS)
def test_command(installed, command):
    assert_does_its_job(installed, command)


@pytest.mark.parametrize("command", TOOL_COMMANDS)
def test_tool_command(installed, command):
    if command.startswith("btl-rdma-report"):
        (writes_reports,) = manual_commands("^mpirun .*btl_rdma_report_dir")
        assert as_typed(installed, f"rm -rf reports && {writes_reports}").ok
    tool = as_typed(installed, command)
    # These hosts have one slow port.
    assert tool.status == (1 if "--expect" in command else 0)
    assert tool.said(r"\[expected-" if "--expect" in command else "^Ready: |^Summary of job .*: 2 ranks on 2 hosts")


@pytest.mark.parametrize("pml", ["rdma", "ob1"])
def test_with_several_ranks_on_a_host(installed, pml):
    assert_does_its_job(installed, f"mpirun -H n1:2,n2:2 --map-by node --mca pml {pml} --mca btl self,vader,rdma ./app")


def test_a_report_goes_to_btl_rdma_report_dir(installed, scratch):
    assert as_typed(installed, f"mpirun -H n1,n2 {OVER_THE_PLUGIN} --mca btl_rdma_report_dir {scratch} ./app").ok
    (report,) = scratch.glob("btl-rdma.*.1.json")
    assert '"outcome": "finished"' in report.read_text()


def test_with_no_settings_the_plugin_is_used_or_btl_rdma_info_says_why_not(installed):
    # Another PML may win by default.
    if installed.run("btl-rdma-info").said("other-pml"):
        assert installed.run("btl-rdma-info", "--strict").status == 1
    else:
        assert_does_its_job(installed, "mpirun -H n1,n2 ./app")


def test_with_the_example_settings_a_plain_job_uses_the_plugin(installed, network):
    site = f"{open_mpi_path(installed, 'sysconfdir')}/openmpi-mca-params.conf"
    network.on_both(f"cp {site} /run/site-settings && cp '{SOURCE}/tools/openmpi-mca-params.conf.example' {site}")
    try:
        info = installed.run("btl-rdma-info", "--strict")
        assert info.ok
        assert info.said("^PML: .* and is chosen")
        assert_does_its_job(installed, "mpirun -H n1,n2 ./app")
    finally:
        network.on_both(f"cp /run/site-settings {site}")
