"""btl-rdma-check's verdicts: the host and the port that it names, and its page."""

import json

import pytest

from testbed import browser
from testbed.marks import alone, emulated, full_only, needs, on, places, simulated

pytestmark = [places("ib/4", full="bed/4 roce/4 ib/5"),
              needs("tool-programs 4:test/unit/check_sample", packages="chromium")]

MARKUP = "<img src=x onerror=alert(1)>\"&amp;</td><script>alert(2)</script>"
PORT = "$BTL_RDMA_SIM_DIR/{}/class/infiniband/simib0/ports/1"


def check(host, hosts, options, *, before=":", meanwhile=":"):
    """`meanwhile` begins once the first round has, and so when every port is being watched."""
    names = ",".join(f"n{number}" for number in range(1, hosts + 1))
    script = f"""{before}
        log=$TMPDIR/progress
        mpirun -H {names} btl-rdma-check {options} 2>"$log" &
        job=$!
        until grep -qs ^checking "$log" || ! kill -0 $job 2>/dev/null; do sleep 0.05; done
        {meanwhile}
        wait $job; status=$?; cat "$log"; exit $status"""
    return host.with_fabric(f"--hosts={hosts}").run("bash", "-c", script)


def report_of(result):
    return json.loads("".join(result.lines("^{")))


def named(result):
    return [(each["host"], each["verdict"], each["ports"]) for each in report_of(result)["verdicts"]
            if each["verdict"] != "ok"]


@pytest.fixture
def paced(host):
    """The links' speed, and not the machine's, decides what is measured."""
    return host.with_fabric("--speed=simib0:10")


@on("ib")
@alone
class TestOnEightHosts:
    def test_a_flapping_port_is_named_and_no_other(self, paced):
        flaps = "for state in down up down up down up; do switch-port n6 simib0:1 $state; sleep 0.3; done"
        result = check(paced.with_fabric("--retry-ms=100"), 8, "--duration 5s", meanwhile=flaps)
        assert result.status == 1
        assert result.lines(r"\bn\d")[0].startswith("n6: flapping: simib0:1 went down 3 times")
        assert len(result.lines(r"\bn\d")) == 1
        assert result.said("^8 hosts checked: 7 ok, 1 failed$")

    def test_a_host_whose_links_are_all_slow_is_one_host(self, paced):
        result = check(paced.with_fabric("--slow=n3:simib0:1"), 8, "--json --duration 1")
        assert result.status == 1
        assert named(result) == [("n3", "slow", ["simib0:1"])]
        report = report_of(result)
        assert report["verdicts"][0]["reason"].startswith("all 7 of its links on simib0:1 are slow")
        assert all(link["measurements"] >= 3 for link in report["links"] if link["state"] == "slow")


@on("ib")
def test_counters_show_errors_and_an_outage_that_raised_no_event(paced):
    def write(host, name, value):
        folder = f"{PORT.format(host)}/counters"
        return f"mkdir -p {folder}; echo {value} >{folder}/new; mv {folder}/new {folder}/{name};"

    old = "".join(write(host, name, 4) for host in ("n1", "n2", "n3") for name in ("symbol_error", "link_downed"))
    result = check(paced, 3, "--json --duration 3", before=old + write("n1", "port_rcv_errors", 65535),
                   meanwhile=write("n2", "symbol_error", 11) + write("n3", "link_downed", 5))
    assert result.status == 1
    assert named(result) == [("n3", "flapping", ["simib0:1"]), ("n2", "errors", ["simib0:1"])]
    assert result.said("symbol_error rose by 7")
    assert result.said("stopped at its limit.*port_rcv_errors of n1 simib0:1")


@on("ib")
@pytest.mark.parametrize("death", [
    pytest.param("switch-port n2 simib0:1 down", id="cable"),
    pytest.param("remove-device n2 simib0", id="adapter", marks=full_only),
])
def test_a_port_that_dies_is_named_and_the_check_ends(paced, death):
    result = check(paced, 2, "--json --duration 3 --timeout 5", meanwhile=death)
    assert result.status == 1
    assert named(result)[0] == ("n2", "broken", ["simib0:1"])
    assert [verdict for _, verdict, _ in named(result)[1:]] in ([], ["unchecked"])


@on("ib")
@full_only
def test_a_rank_that_hangs_ends_the_check(host):
    stopped = host.as_each_rank('[ "$PMIX_RANK" = 0 ] || (sleep 5; kill -STOP $$) &\n:')
    result = stopped.mpirun(host.build / "tools/btl-rdma-check", "--duration", "10m", "--timeout", 1)
    assert result.status == 2
    assert result.said_once("a rank has not answered for 36 seconds")


@on("ib")
class TestAPortThatIsDownAtTheStart:
    @pytest.mark.parametrize("options, status", [("", 0), ("--strict", 1)])
    def test_is_said_once_and_fails_a_strict_check(self, host, options, status):
        result = check(host.with_fabric("--rails=2", "--down=n2:simib1:1"), 2, options)
        assert result.status == status
        assert result.lines("simib1") == [
            "n2: degraded: it has 1 rail where other hosts have 2 (simib1:1: the port is down)."]

    def test_on_every_host_is_said_once_and_passes(self, host):
        result = check(host.with_fabric("--rails=2", "--down=n1:simib1:1", "--down=n2:simib1:1"), 2, "--strict")
        assert result.ok
        assert result.lines("simib1") == ["unused: simib1:1: the port is down (on every host)"]

    def test_fails_if_it_is_the_only_one(self, host):
        result = check(host.with_fabric("--down=n1:simib0:1", "--down=n2:simib0:1"), 2, "")
        assert result.status == 1
        assert result.lines("is down") == ["n1 and n2: unusable: it has no usable port (simib0:1: the port is down)."]


@on("ib")
@full_only
@alone
def test_all_pairs_of_34_hosts(paced):
    links = report_of(check(paced, 34, "--json --all-pairs"))["links"]
    assert len({(link["from"], link["to"]) for link in links if link["state"] != "broken"}) == 34 * 33 // 2


@emulated
def test_a_flap_on_a_real_driver(two_rails, network):
    job = two_rails.start_mpirun(two_rails.build / "tools/btl-rdma-check", "--json", "--duration", 30)
    network.await_traffic("eth2", job)
    network.on_n2("ip link set eth2 down; sleep 2; ip link set eth2 up")
    result = job.wait()
    assert result.status == 1
    assert named(result) == [("n2", "flapping", [f"{network.driver}1:1"])]


@emulated
def test_a_long_strict_check_of_a_sound_real_driver_passes(host):
    result = host.mpirun(host.build / "tools/btl-rdma-check", "--strict", "--duration", 15)
    assert result.ok
    assert result.said("^2 hosts checked: 2 ok")


@simulated
def test_the_page_of_two_hosts(host, scratch):
    result = check(host, 2, f"--json --strict --duration 1s --html {scratch}/links.html")
    assert result.ok
    report = report_of(result)
    assert list(report)[:4] == ["hosts", "links", "broken", "slow"]
    assert [(each["host"], each["verdict"]) for each in report["verdicts"]] == [("n1", "ok"), ("n2", "ok")]
    page = browser.load(scratch / "links.html")
    assert page.console == []
    assert "No host and no link has a fault." in page.texts
    assert f"{report['links'][0]['megabytes_per_second']:.0f} MB/s" in page.texts


@on("ib")
def test_500_hosts_get_a_short_answer_and_a_page_in_which_markup_stays_text(host, scratch):
    result = host.on_profile(None).run(host.build.parent / "4/test/unit/check_sample", 500, scratch / "links.html")
    assert result.ok
    assert len(result.lines()) < 20
    assert result.find(r"^\S.*?: (\w+): ") == ["broken", "flapping", "slow", "errors", "degraded"]
    assert result.said("^500 hosts checked: 486 ok, 4 failed, 10 with a warning$")
    page = browser.load(scratch / "links.html")
    assert page.console == []
    assert MARKUP in page.texts
    assert "img" not in page.tags and "onerror" not in page.attributes
    assert "n500" in page.texts


@on("ib")
@pytest.mark.parametrize("options, reason", [
    ("--duration soon", 'duration is "soon"; allowed: .*5m'),
    ("--stress --duration 5m", "--duration does not go with --stress"),
    ("--duration 1h --html /nonexistent/links.html", "cannot write /nonexistent/links.html on n1: No such file"),
])
def test_refused(host, options, reason):
    result = check(host, 2, options)
    assert result.status == 2
    assert result.said(reason)
