"""btl-rdma-info as a health check: what is expected of a host, its PCIe links and its error counters."""

import json
import re

import pytest

from testbed.marks import needs, places

pytestmark = [places("fat-node/4"), needs("tool-programs")]

DEVICES = "$BTL_RDMA_SIM_DIR/n1/class/infiniband"
ROOT_PORT = "$BTL_RDMA_SIM_DIR/n1/devices/pci0000:16/0000:16:02.0"
GEN5_X16, GEN5_X8, GEN4_X16 = ("32.0 GT/s PCIe", 16), ("32.0 GT/s PCIe", 8), ("16.0 GT/s PCIe", 16)


def info(host, options="", before=":"):
    return host.run("bash", "-ec", f"{before}\nbtl-rdma-info {options}")


def pci(folder, most, current=None):
    """The files of a PCIe device in sysfs."""
    lines = [f"mkdir -p {folder}"]
    for which, (speed, lanes) in ("max", most), ("current", current or most):
        lines += [f"echo {speed} >{folder}/{which}_link_speed", f"echo {lanes} >{folder}/{which}_link_width"]
    return "\n".join(lines) + "\n"


def plug(device, folder):
    return f"rm -r {DEVICES}/{device}/device; ln -s {folder} {DEVICES}/{device}/device\n"


def in_slot(card, current, slot):
    return pci(ROOT_PORT, slot) + pci(f"{ROOT_PORT}/0000:17:00.0", card, current) + plug(
        "simib0", f"{ROOT_PORT}/0000:17:00.0")


@pytest.mark.parametrize("options", [
    "--expect-ports 8 --expect-rate NDR --expect-mtu 4k",
    "--expect-rate '400 Gbit/s'",
    "--expect-ports 'simib*,roce0'",
])
def test_eight_rails_beside_a_management_port_are_as_expected(host, options):
    result = info(host, f"--strict {options}")
    assert result.ok
    assert result.said("^Ready")


@pytest.mark.parametrize("fabric, options, status, finding", [
    ("--down=n1:simib3:1", "--expect-ports 8", 1,
     r"error \[expected-ports\]: .* 8 usable ports, but has 7 .*much slower simroce0:1$"),
    ("--rails=7", "--expect-ports 8 --expect-rate 400G", 1, r"error \[expected-ports\]: .* of 400 Gbit/s, but has 7"),
    ("--rails=7", "--expect-ports 8", 0, r"warning \[expected-ports\]: .*much slower simroce0:1$"),
    ("--down=n1:simib3:1", "--expect-ports simib3:1", 1, r"error \[expected-ports\]: simib3:1 .*the port is down$"),
    ("--rails=2", "--expect-ports simib3", 1, r"error \[expected-ports\]: simib3 .*no such port; it has simib0:1,"),
    ("--speed=simib5:10", "--expect-rate 400", 1,
     r"error \[expected-rate\]: simib5:1 runs at 10 Gbit/s, but 400 Gbit/s is expected$"),
    ("--small-mtu-host=1", "--expect-ports simib0 --expect-mtu 4096", 1,
     r"error \[expected-mtu\]: simib0:1 has an MTU of 512"),
])
def test_a_host_that_falls_short(host, fabric, options, status, finding):
    result = info(host.with_fabric(fabric), options)
    assert result.status == status
    assert result.said(f"^{finding}")
    assert result.said_once(r"\[expected-")


@pytest.mark.parametrize("options, reason", [
    ("--expect-mtu 9000", "one of 9000 gives 4096"),
    ("--expect-rate 50GB/s", "a capital B stands for bytes"),
    ("--expect-ports 2 --paths", "--paths checks nothing"),
])
def test_refused(host, options, reason):
    result = info(host, options)
    assert result.status == 2
    assert result.said(reason)


SWITCH = f"{ROOT_PORT}/0000:17:00.0"
BEHIND_SWITCH = f"{SWITCH}/0000:18:00.0/0000:19:00.0"
FUNCTION = f"{ROOT_PORT}/0000:17:00.2"


@pytest.mark.parametrize("tree, finding", [
    pytest.param(in_slot(GEN5_X16, GEN5_X8, GEN5_X16),
                 "adapter 0000:17:00.0 runs at 32 GT/s x8, .* at most 252 Gbit/s, which is less than the ports' 400"
                 " Gbit/s\n  remedy: Reseat", id="narrow"),
    pytest.param(in_slot(GEN5_X16, GEN4_X16, GEN4_X16), "its slot 16 GT/s x16.*\n  remedy: Move", id="slow slot"),
    pytest.param(in_slot(("64.0 GT/s PCIe", 16), GEN5_X16, GEN5_X16), None, id="slow slot that is enough"),
    pytest.param(in_slot(GEN5_X16, ("Unknown", 0), GEN5_X16), None, id="unknown"),
    pytest.param(in_slot(GEN5_X16, GEN5_X8, GEN5_X16) + pci(FUNCTION, GEN5_X16, ("Unknown", 0))
                 + f"ln -s ../0000:17:00.0 {FUNCTION}/physfn\n" + plug("simib1", FUNCTION),
                 "simib0:1 and simib1:1: .* the ports' 400 Gbit/s", id="virtual function"),
    pytest.param(pci(ROOT_PORT, GEN5_X16) + pci(SWITCH, GEN5_X16, GEN4_X16) + pci(f"{SWITCH}/0000:18:00.0", GEN5_X16)
                 + pci(BEHIND_SWITCH, GEN5_X16) + plug("simib0", BEHIND_SWITCH),
                 "switch 0000:17:00.0 runs at 16 GT/s x16", id="switch"),
])
def test_pcie_links(host, tree, finding):
    result = info(host, "--strict", before=tree)
    assert result.status == (1 if finding else 0)
    assert len(result.lines(r"^warning \[pcie-link\]: simib0:1")) == (1 if finding else 0)
    assert re.search(finding or "Ready", result.output)


def test_a_pcie_link_below_the_expected_rate_is_an_error(host):
    result = info(host, "--json --expect-rate NDR", before=in_slot(GEN5_X16, GEN5_X8, GEN5_X16))
    assert result.status == 1
    survey = json.loads(result.output)
    assert [each["id"] for each in survey["findings"]] == ["expected-rate", "pcie-link"]
    assert survey["ports"][0]["pcie_links"][0]["current"] == {"gigatransfers_per_second": 32, "lanes": 8}


def test_firmware_and_error_counters(host):
    counters = f"""cd {DEVICES}; mkdir -p simib0/ports/1/{{hw_,}}counters simib1/ports/1/counters
        echo 0 >simib1/ports/1/counters/symbol_error; cd simib0/ports/1
        echo 65535 >counters/symbol_error; echo 2 >counters/link_downed; echo 9 >counters/port_xmit_data
        echo 'N/A (no PMA)' >counters/port_rcv_errors; echo 5000000000 >hw_counters/packet_seq_err
        mkdir -p $BTL_RDMA_SIM_DIR/n1/class/net/roce0/statistics
        echo 3 >$BTL_RDMA_SIM_DIR/n1/class/net/roce0/statistics/rx_crc_errors"""
    result = info(host.with_fabric("--rails=3"), "--strict; btl-rdma-info --json", before=counters)
    assert result.ok
    assert result.find("^  errors +(.*)") == [
        "link_downed 2, symbol_error 65535 (stopped at its limit), packet_seq_err 5000000000", "none",
        "the driver does not count them", "rx_crc_errors 3"]
    assert result.said("^  firmware +simulated$")
    port = json.loads(result.lines("^{")[0])["ports"][0]
    assert port["error_counters"] == {"link_downed": 2, "symbol_error": 65535, "packet_seq_err": 5000000000}
    assert (port["firmware"], port["saturated_counters"]) == ("simulated", ["symbol_error"])
