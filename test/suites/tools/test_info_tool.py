"""btl-rdma-info: what it lists, and each of its findings."""

import json

import pytest

from testbed.marks import emulated, needs, places, simulated

# One finding is about UCX, which Open MPI need not have.
pytestmark = [places("rxe/4", quick="mixed/4", full="rxe/5"), needs("tool-programs", packages="libucx0")]

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def assert_finds(result, status, finding):
    assert result.status == status
    assert result.said(f"^{finding}")
    assert result.said("^  remedy: .{10}")


def hiding(path):
    """The words before a command that is to see an empty directory there."""
    return ["unshare", "-m", "sh", "-c", f'mount -t tmpfs none {path} && exec "$0"']


@simulated
class TestOnSimulatedDevices:
    @pytest.fixture
    def tool(self, host):
        return host.build / "tools/btl-rdma-info"

    def test_it_lists_the_ports(self, host, tool):
        result = host.run(tool)
        assert result.ok
        assert result.said(r"^simib0:1: InfiniBand, active, \d+ Mbit/s, MTU 4096, NUMA node")
        assert result.said(r"^  address +LID \d+, GID fe80:")
        assert result.said("^  address +198.18.8.1 on roce0, GID index")
        assert result.said(r"^  limits +queue pairs \d+,")
        assert result.said("^  ibcm +no: ibcm serves only native")
        assert result.said("^  oob +yes")
        assert result.said("^Ready: .* 3 of 3 ports")

    def test_json(self, host, tool):
        result = host.with_env(OMPI_MCA_btl_rdma_if_exclude="simiw0").run(tool, "--json")
        assert result.ok
        survey = json.loads(result.output)
        assert list(survey) == ["version", "open_mpi", "ready", "ports", "findings", "gpus"]
        assert survey["ready"]
        assert survey["findings"] == []
        ports = [(port["kind"], port["used"]) for port in survey["ports"]]
        assert ports == [("InfiniBand", True), ("iWARP", False), ("RoCE", True)]
        assert survey["ports"][2]["connectors"]["rdmacm"]["serves"]

    @pytest.mark.parametrize("option, status, answer", [
        pytest.param("--paths", 0, r"^  fe80::200:0:2:1 lid \d+ ", id="paths"),
        pytest.param("--help", 0, "^Exit status", id="help"),
        pytest.param("--version", 0, r"^btl-rdma-info \d", id="version"),
        pytest.param("--wrong", 2, "unrecognized option", id="unknown"),
    ])
    def test_option(self, host, tool, option, status, answer):
        result = host.run(tool, option)
        assert result.status == status
        assert result.said(answer)

    def test_strict_fails_on_a_warning(self, host, tool):
        result = host.run("sh", "-c", 'switch-port n1 simiw0:1 down && "$0" --strict', tool)
        assert not result.ok
        assert result.said("^Not ready")

    def test_one_port_down(self, host, tool):
        result = host.run("sh", "-c", 'switch-port n1 simiw0:1 down && "$0"', tool)
        assert_finds(result, 0, r"warning \[port-down\]: simiw0:1")

    FINDINGS = {
        "OMPI_MCA_btl_rdma_retry_count=9": (1, r'error \[parameter\]: btl_rdma_retry_count is "9"'),
        "OMPI_MCA_btl_rdma_if_exclude=*": (1, r"error \[no-port\]"),
        "OMPI_MCA_btl_rdma_cpc_include=oob": (0, r"warning \[no-connector\]: simiw0:1"),
        "PATH=/nonexistent": (1, r"error \[no-open-mpi\]"),
        "OMPI_MCA_btl=^rdma": (1, r"error \[switched-off\]"),
        "OMPI_MCA_pml=rdma OMPI_MCA_btl=^rdma": (1, r"error \[switched-off\]"),
        "OMPI_MCA_pml=rdma OMPI_MCA_pml_rdma_unexpected_limit=1k":
            (1, r'error \[parameter\]: pml_rdma_unexpected_limit is "1k"'),
        "OMPI_MCA_pml=^ob1": (1, r"error \[other-pml\]"),
        "OMPI_MCA_pml=ucx": (1, r"error \[other-pml\]"),
        "OMPI_MCA_pml=ob1,ucx OMPI_MCA_pml_ucx_devices=any": (0, r"warning \[other-pml\]: the PML ucx"),
        "OMPI_MCA_mtl=ofi": (0, r"warning \[other-pml\]: the PML cm"),
    }

    @pytest.mark.parametrize("variables", FINDINGS)
    def test_finding_in_the_environment(self, host, tool, variables):
        assert_finds(host.run("env", *variables.split(), tool), *self.FINDINGS[variables])

    @pytest.mark.parametrize("text, status, finding", [
        pytest.param(b'btl_rdma_eager_limit = "big"\r\n', 1,
                     r'error \[parameter\]: btl_rdma_eager_limit is "big"; allowed: 128 to', id="a word for a number"),
        pytest.param(b'btl_rdma_pky = 1\nbtl_rdma_if_exclude = "simiw0:1"\r\n', 0,
                     r"warning \[parameter\]: .* btl_rdma_pky, set in .*params.conf. .* btl_rdma_pkey$",
                     id="an unknown name beside untidy values"),
    ])
    def test_finding_in_a_file(self, host, tool, scratch, text, status, finding):
        (scratch / "params.conf").write_bytes(text)
        assert_finds(host.with_env(OMPI_MCA_mca_base_param_files=scratch / "params.conf").run(tool), status, finding)

    def test_a_partition_that_the_port_is_not_in(self, host, tool):
        result = host.with_fabric("--ports=2").with_env(OMPI_MCA_btl_rdma_pkey=3).run(tool)
        assert_finds(result, 0, r"warning \[partition\]: simib0:2: it lacks partition key 0x0003")

    def test_no_plugin(self, host, tool, scratch):
        assert_finds(host.with_env(OMPI_MCA_mca_base_component_path=scratch).run(tool), 1, r"error \[no-plugin\]")

    @pytest.mark.parametrize("pml, is_chosen", [
        ("rdma", True), ("rdma,ob1", True), ("ob1", False), ("ob1,rdma", False), ("^ucx,cm", False),
        ("^rdma,ucx,cm", False),
    ])
    def test_either_pml_is_a_good_setting_and_its_own_is_recommended(self, host, tool, pml, is_chosen):
        result = host.with_env(OMPI_MCA_pml=pml).run(tool, "--strict")
        assert result.ok
        assert result.said(f"^PML: mca_pml_rdma.so is installed.* is {'' if is_chosen else 'not '}chosen")
        assert result.said("recommended.* --mca pml rdma") != is_chosen
        assert result.said("^  Choose ob1 ")
        assert result.lines(".")[-1].startswith("Ready: ")

    @pytest.mark.parametrize("content, state, problem", [
        pytest.param(None, "mca_pml_rdma.so is not installed", "finds no", id="missing"),
        pytest.param(b"cut short", "this Open MPI cannot load", "cannot load", id="damaged"),
    ])
    def test_a_pml_that_does_not_load_matters_only_if_it_is_named(self, host, tool, scratch, content, state, problem):
        host.must("cp", host.plugin, scratch)
        if content:
            (scratch / "mca_pml_rdma.so").write_bytes(content)
        site = host.with_components(scratch)
        unnamed = site.with_env(OMPI_MCA_pml="ob1").run(tool, "--strict")
        assert unnamed.ok
        assert unnamed.said(f"^PML: {state}")
        for pml in "rdma", "ob1,rdma":
            finding = rf'error \[no-pml\]: the parameter pml is "{pml}", but Open MPI {problem} .*mca_pml_rdma.so'
            assert_finds(site.with_env(OMPI_MCA_pml=pml).run(tool), 1, finding)


@emulated
class TestOnRealDrivers:
    @pytest.fixture
    def info(self, host, scratch):
        """Runs a copy of the tool behind the given words, since an ordinary user may not enter the build."""
        host.must("cp", host.build / "tools/btl-rdma-info", host.plugin, scratch)
        user = host.with_components(scratch).with_env(HOME="/nonexistent").inside(scratch)
        return lambda *prefix, options=(): user.run(*prefix, scratch / "btl-rdma-info", *options)

    def test_a_sound_host_is_ready(self, info):
        result = info(options=["--strict"])
        assert result.ok
        assert result.said("^Ready")

    def test_no_provider(self, info, network):
        result = info(*hiding("/etc/libibverbs.d"))
        assert_finds(result, 1, rf"error \[no-provider\]: the kernel has {network.driver}0")

    def test_no_device_node(self, info):
        assert_finds(info(*hiding("/dev/infiniband")), 1, r"error \[no-device-node\]: /dev/infiniband/uverbs")

    def test_a_device_that_does_not_open(self, info, network):
        result = info("unshare", "-m", "sh", "-c", 'mount --bind /dev/null /dev/infiniband/uverbs* && exec "$0"')
        assert_finds(result, 1, rf"error \[device\]: {network.driver}0: ")

    @pytest.mark.parametrize("kib, status, level", [(64, 1, "error"), (8192, 0, "warning")])
    def test_little_locked_memory(self, info, kib, status, level):
        result = info("prlimit", f"--memlock={kib << 10}", *NOBODY)
        assert_finds(result, status, rf"{level} \[locked-memory\]: .* is {kib} KiB")

    def test_permissions(self, info, network):
        network.on_n1("chmod o-rw /dev/infiniband/uverbs*")
        assert_finds(info(*NOBODY), 1, r"error \[permissions\]: .*/dev/infiniband/uverbs")

    def test_the_only_port_down(self, info, network):
        network.on_n1("ip link set eth1 down")
        assert_finds(info(), 1, rf"error \[port-down\]: {network.driver}0:1")

    def test_no_address(self, info, network):
        network.set_devices("siw0")
        network.on_n1("ip addr flush dev eth1")
        assert_finds(info(), 1, r"error \[no-address\]: siw0:1")

    def test_no_device(self, info, network):
        network.set_devices("none")
        assert_finds(info(), 1, r"error \[no-device\]")
