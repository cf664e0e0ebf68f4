"""The model of ConnectX itself: with programs that others wrote, and by breaking each of its rules."""

import pytest

from testbed.marks import needs, on, only, places
from testbed.ports import free_port
from testbed.settings import SOURCE

pytestmark = [places("connectx/4 connectx/5", full="connectx-roce/4 connectx-roce/5"),
              needs("test/sim/check test/sim/check_connectx", packages="perftest netpipe-openmpi libgtest-dev")]

once = only(lambda place: str(place) == "connectx/4")
either_way = pytest.mark.parametrize("bus", [[], ["--exact-bus"]], ids=["polled", "exact"])

# The rules whose tests break them through libmlx5 just as through the simulated verbs.
SHARED_RULES = """transition attribute-mask attribute-value local-key local-bounds local-access remote-key remote-bounds
    remote-access qp-access registration-access unmapped-memory receive-length receiver-not-ready atomic-alignment
    read-depth sequence-number path-mtu partition service-level object-in-use""".split()


@pytest.fixture
def model(host):
    return host.with_fabric("--timeout=60")


def gtest(host, program, pattern):
    return host.run(host.build / "test/sim" / program, f"--gtest_filter={pattern}")


def listed(host, pattern):
    """The full names of the tests of check_connectx that match."""
    names, suite = [], ""
    program = host.build / "test/sim/check_connectx"
    for line in host.on_profile(None).must(program, "--gtest_list_tests", f"--gtest_filter={pattern}").splitlines():
        if line.endswith("."):
            suite = line
        elif line.startswith("  "):
            names.append(suite + line.strip())
    assert names
    return names


def rule_of(name):
    return name.split(".")[1].split("_by_")[0].replace("_", "-")


def assert_passes(result, tests):
    assert result.ok
    assert result.said(rf"PASSED  \] {tests} test")


def assert_breaks_only(result, rule):
    assert result.status == 3
    assert result.said(r"PASSED  \] 1 test")
    assert result.find(r"the run fails: rule (\S+) was broken") == [rule]


def run_pair(host, command):
    """Starts the server on n2, and its client on n1 once that listens."""
    port = free_port()
    listens = f"grep -q ':{port:04X} 0*:0000 0A' /proc/net/tcp /proc/net/tcp6"
    return host.run("bash", "-c", f"remote n2 {command} -p {port} >/dev/null & until {listens}; do kill -0 $! || exit;"
                                  f" sleep 0.02; done; {command} -p {port} n2 && wait $!")


@pytest.mark.parametrize("profile, pattern", [("connectx", "GID.*fe80:"), ("connectx-roce", r"198\.18\.8\.1, RoCE v2")])
@on("connectx")
def test_ibv_devinfo(model, profile, pattern):
    result = model.on_profile(profile).with_fabric("--no-leaks", "--rails=2").run("ibv_devinfo", "-v")
    assert result.ok
    assert result.find(r"vendor_part_id:\s+(\d+)") == ["4119", "4119"]
    assert result.said(pattern)


@pytest.mark.parametrize("command", [
    "ib_send_bw", "ib_send_bw -c UD -s 1024", "ib_send_bw --use-srq", "ib_send_bw -e", "ib_send_lat",
    "ib_write_bw -q 2", "ib_write_lat", "ib_read_bw", "ib_atomic_bw", "ib_atomic_lat -A CMP_AND_SWAP",
])
def test_perftest(model, command):
    result = run_pair(model, f"{command} -F -n 100")
    assert result.ok
    assert result.said(r"^ *\d+ +[12]00 +[\d.]+ ")


@either_way
@pytest.mark.parametrize("profile", ["connectx", "connectx-roce"])
@on("connectx")
def test_mpi_over_rc_mlx5(model, profile, bus):
    program = "NPopenmpi -i -n 3 -u 1000000 -o /dev/null".split()
    ucx = model.on_profile(profile).with_fabric(*bus).with_counts().with_env(UCX_TLS="rc_x", UCX_LOG_LEVEL="info")
    job = ucx.mpirun(*program, pml="ucx", btl="self", pml_ucx_tls="any", pml_ucx_devices="any")
    assert job.ok
    assert job.said(r"tag\(rc_mlx5/sim\w+:1\)")
    assert job.said("786433 bytes[^>]*> +Integrity check passed")
    assert not job.said("Integrity check failed|UCX +(WARN|ERROR)")
    (device,) = job.counts[0]["hosts"]["n1"]["devices"].values()
    assert device["completions"] > 100
    assert (device["doorbells"] > 100) == bool(bus)


@either_way
@pytest.mark.parametrize("profile, pattern, tests", [("connectx", "Any*:Ib*", 17), ("connectx-roce", "Any*", 7)])
@on("connectx")
def test_verbs_and_connections_work_as_on_the_other_profiles(model, profile, pattern, tests, bus):
    assert_passes(gtest(model.on_profile(profile).with_fabric("--retry-ms=20", *bus), "check", pattern), tests)


@either_way
def test_the_queues_are_those_of_a_connectx(model, bus):
    assert_passes(gtest(model.with_fabric("--no-leaks", *bus), "check_connectx", "Model*"), 8)


@on("connectx")
def test_the_bus_is_counted(model, tally):
    for name in listed(model, "Bus.*"):
        with tally.case(name):
            assert_passes(gtest(model.with_fabric("--exact-bus"), "check_connectx", name), 1)


@once
def test_a_rule_of_verbs_holds(model, tally):
    for rule in SHARED_RULES:
        with tally.case(rule):
            fabric = model.with_fabric(*["--path-sl"] * (rule == "service-level"))
            assert_breaks_only(gtest(fabric, "check", f"Breaks*.{rule.replace('-', '_')}"), rule)


@once
@pytest.mark.parametrize("bus, pattern", [([], "Raw*"), (["--exact-bus"], "Raw*:Exact.*:-*_by_waiting")],
                         ids=["polled", "exact"])
def test_a_rule_of_the_queues_holds(model, tally, bus, pattern):
    for name in listed(model, pattern):
        with tally.case(name):
            assert_breaks_only(gtest(model.with_fabric(*bus), "check_connectx", name), rule_of(name))


@once
def test_each_rule_of_the_models_own_has_a_test(model):
    (rules,) = model.on_profile(None).run(SOURCE / "test/sim/run", "--help").find("^Rules of ConnectX: (.*)")
    assert set(rules.split(", ")) <= set(map(rule_of, listed(model, "Raw*:Exact.*")))


@once
@pytest.mark.parametrize("call", ["loopback_data", "loopback_doorbell"])
def test_a_loopback_can_be_made_to_fail(model, call):
    assert_passes(gtest(model.with_fabric(f"--fail={call}:1"), "check_connectx", f"Loopback.{call}"), 1)


@once
@pytest.mark.parametrize("fabric, pattern", [
    ("--scramble connectx", "Fault*.scramble"),
    ("--latency-us=2000 connectx", "Fault*.latency_us"),
    ("--break=1 connectx", "Fault*.break"),
    ("--flaps=1 --flap-ms=20 connectx", "Fault*.flaps"),
    ("--fail=create_qp:3 connectx", "Fault*.fail"),
    ("--retry-ms=20 connectx", "Change.lid"),
    ("--retry-ms=20 connectx", "Change.pkey"),
    ("--retry-ms=20 connectx-roce", "Change.gid"),
])
def test_a_fault_reaches_the_model(model, fabric, pattern):
    *options, profile = fabric.split()
    assert_passes(gtest(model.on_profile(profile).with_fabric("--no-leaks", *options), "check", pattern), 1)


@once
def test_a_leak_fails_the_run(model):
    result = gtest(model.with_fabric("--no-leaks"), "check", "*.leak")
    assert result.status == 3
    assert result.said("leaked 1 qp")


@on("connectx")
def test_libmlx5_disowns_a_device_of_another_profile(model):
    assert_passes(gtest(model.on_profile("sriov-ib"), "check_connectx", "OtherProfile.*"), 1)
