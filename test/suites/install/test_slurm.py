"""Jobs started by srun, under Debian's Slurm."""

import os

import pytest

from testbed.manual import manual_commands
from testbed.marks import needs, places

pytestmark = [
    places(full="rxe/4"),
    needs("mpi-programs tool-programs test/mpi/app",
          packages="slurmctld slurmd slurm-client slurm-wlm-basic-plugins munge"),
]

COMMANDS = manual_commands("srun ")
SETTINGS = """\
ClusterName=bed
SlurmctldHost=n1
SlurmUser=root
AuthInfo=socket=/run/munge.socket
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmctldLogFile={work}/controller.log
SlurmdLogFile={work}/%n.log
ProctrackType=proctrack/pgid
TmpFS=/run/tmp
NodeName=n[1-2] CPUs=1
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture(scope="module")
def cluster(host, network):
    """As `host`, with Slurm running on both emulated hosts."""
    work = host.new_directory()
    (work / "slurm.conf").write_text(SETTINGS.format(work=work))
    # The hosts have no systemd, which the other cgroup plugin needs.
    (work / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (work / "key").write_bytes(os.urandom(128))
    network.on_both(f"mkdir -p /run/slurmd /run/slurm-state && install -m 600 {work}/key /run/munge.key &&"
                    " munged --force --key-file /run/munge.key --socket /run/munge.socket"
                    " --pid-file /run/munged.pid --log-file /run/munged.log --seed-file /run/munged.seed")
    cluster = host.with_env(SLURM_CONF=work / "slurm.conf")
    cluster.must("slurmctld")
    network.on_both(f"slurmd -f {work}/slurm.conf")
    yield cluster
    print(*(log.read_text()[-2000:] for log in work.glob("*.log")), sep="\n")
    network.on_both("kill $(cat /run/slurm*.pid /run/munged.pid)")


@pytest.mark.parametrize("pml", ["rdma", "ob1"])
def test_a_job_runs_over_the_plugin(cluster, pml):
    job = cluster.with_env(OMPI_MCA_pml=pml, OMPI_MCA_btl="self,rdma").within(60).run(
        "srun", "--mpi=pmix", "-N", 2, cluster.cases_program, "first/crossed", "data/read_only_source")
    assert job.passed
    assert job.said("^ok data/read_only_source")


def test_the_summary_and_the_metrics_have_the_jobs_id(cluster, scratch):
    job = cluster.with_env(OMPI_MCA_pml="rdma", OMPI_MCA_btl="self,rdma", OMPI_MCA_btl_rdma_summary=1,
                           OMPI_MCA_btl_rdma_metrics_dir=scratch).within(120).run(
        "srun", "--mpi=pmix", "-N", 2, cluster.cases_program, "last/straggler")
    assert job.passed
    (number,) = job.find(r"summary of job \d+ \(scheduler job (\d+)\): 2 ranks on 2 hosts")
    assert [f'scheduler_job="{number}"' in path.read_text() for path in scratch.glob("*.prom")] == [True, True]


def test_the_manual_has_srun_commands():
    assert len(COMMANDS) >= 2


@pytest.mark.parametrize("command", COMMANDS)
def test_command(cluster, command):
    job = cluster.inside(cluster.build / "test/mpi").within(120).run("bash", "-c", command)
    assert job.ok
    assert job.said("^ok rank 1 of 2|^1 link.* 0 broken")


def test_the_acceptance_run_takes_the_hosts_of_an_allocation(cluster, scratch):
    # With no agent for ssh, the jobs can start only through Slurm.
    run = cluster.with_env(OMPI_MCA_plm_rsh_agent=None).within(700).run(
        "salloc", "-N", 2, "btl-rdma-accept", "--duration", 1, "-o", scratch / "report")
    assert run.ok
    assert run.said("^PASSED: .* on 2 hosts")
    assert "HOSTS: n1, n2" in (scratch / "report").read_text()
