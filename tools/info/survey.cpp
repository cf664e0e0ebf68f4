#include "tools/info/survey.hpp"

#include <algorithm>
#include <cstring>

#include "btl_rdma/fabric/name_list.hpp"
#include "connect/sa/path_record.hpp"

namespace btl_rdma::tools {
namespace {

void list_ports(Survey& survey) {
    for (const auto& device : open_devices(survey.closed)) {
        survey.devices.push_back(device->name);
        for (PortFacts& facts : query_ports(*device, false)) {
            SurveyedPort& port = survey.ports.emplace_back();
            port.limits = device->limits;
            port.numa_node = device->numa_node;
            port.pcie_links = read_pcie_links(facts.sysfs_root, facts.device_name);
            port.error_counters = read_error_counters(facts.sysfs_root, facts.device_name, facts.number);
            port.facts = std::move(facts);
        }
    }
    std::erase_if(survey.closed, [](const SkippedPort& each) { return each.cause == SkipCause::kNoDevice; });
    for (const SkippedPort& device : survey.closed) survey.devices.push_back(device.name);
}

void decide(Survey& survey, const Settings& settings) {
    const ConnectSettings& connect = settings.transport.connect;
    DiscoverySettings discovery = settings.discovery;
    discovery.objection = [&](const Port& port) {
        std::vector<ConnectorVerdict> verdicts = judge_connectors(connect, port, true);
        for (SurveyedPort& known : survey.ports) {
            if (known.facts.name() != port.name()) continue;
            known.chosen = port;
            known.verdicts = verdicts;
        }
        return objection_of(verdicts);
    };
    survey.fabric = discover(discovery);
    for (SurveyedPort& port : survey.ports) {
        const auto used = std::ranges::find(survey.fabric.ports, port.facts.name(), &Port::name);
        if (used != survey.fabric.ports.end()) port.data_path = choose_data_path(*used);
        const auto skipped = std::ranges::find(survey.fabric.skipped, port.facts.name(), &SkippedPort::name);
        if (skipped == survey.fabric.skipped.end()) continue;
        port.cause = skipped->cause;
        port.reason = skipped->reason;
    }
}

std::string kind_of(const PortFacts& facts) { return facts.kind ? to_string(*facts.kind) : "unknown"; }

std::string state_of(const PortFacts& facts) {
    const ibv_port_state state = facts.attributes.state;
    return state == IBV_PORT_ACTIVE                            ? "active"
           : state == IBV_PORT_INIT || state == IBV_PORT_ARMED ? "initialising"
                                                               : "down";
}

// Empty for a software device.
std::string firmware_of(const ibv_device_attr& limits) {
    const std::string version(limits.fw_ver, strnlen(limits.fw_ver, sizeof limits.fw_ver));
    return version == "0.0.0" ? "" : version;
}

std::string describe(const PcieLink& link) {
    return link.current.text() +
           (link.current.is_below(link.card) ? " (the adapter can do " + link.card.text() + ")" : "") +
           " at " + link.address;
}

std::string describe(const std::vector<ErrorCounter>& counters) {
    if (counters.empty()) return "the driver does not count them";
    std::vector<std::string> parts;
    for (const ErrorCounter& counter : counters) {
        if (counter.value == 0) continue;
        parts.push_back(counter.kind().name + (" " + std::to_string(counter.value)) +
                        (counter.is_saturated() ? " (stopped at its limit)" : ""));
    }
    return parts.empty() ? "none" : join_names(parts);
}

Json as_json(const PcieMode& mode) {
    return Json::object().set("gigatransfers_per_second", mode.gigatransfers).set("lanes", mode.lanes);
}

void add_health(Json& json, const SurveyedPort& port) {
    Json links = Json::array(), counters = Json::object(), saturated = Json::array();
    for (const PcieLink& link : port.pcie_links) {
        Json one = Json::object();
        one.set("address", link.address)
            .set("current", as_json(link.current))
            .set("card", as_json(link.card));
        one.set("slot", link.slot ? as_json(*link.slot) : Json());
        links.add(one.set("megabits_per_second", link.current.megabits_per_second()));
    }
    for (const ErrorCounter& counter : port.error_counters) {
        counters.set(counter.kind().name, counter.value);
        if (counter.is_saturated()) saturated.add(counter.kind().name);
    }
    const std::string firmware = firmware_of(port.limits);
    json.set("firmware", firmware.empty() ? Json() : Json(firmware)).set("pcie_links", links);
    json.set("error_counters", counters).set("saturated_counters", saturated);
}

std::string address_of(const Port& port) {
    std::vector<std::string> parts;
    if (port.kind == PortKind::kInfiniBand) {
        std::array<char, 32> pkey{};
        std::snprintf(pkey.data(), pkey.size(), "partition 0x%04x", port.pkey);
        parts = {"LID " + std::to_string(port.lid), "GID " + sa::gid_text(port.gid), pkey.data()};
    }
    if (!port.addresses.empty())
        parts.push_back(port.addresses.front().to_string() + " on " + port.bindings.front().interface);
    if (port.kind == PortKind::kRoce)
        parts.push_back("GID index " + std::to_string(port.bindings.front().gid_index));
    return join_names(parts);
}

std::vector<std::pair<std::string, int>> limits_of(const ibv_device_attr& limits) {
    return {{"queue pairs", limits.max_qp},
            {"queue depth", limits.max_qp_wr},
            {"completion queue depth", limits.max_cqe},
            {"scatter entries", limits.max_sge},
            {"outstanding reads", limits.max_qp_rd_atom},
            {"shared receive queues", limits.max_srq}};
}

}  // namespace

Survey survey_ports(const Site& site) {
    Survey survey;
    list_ports(survey);
    const auto blame_parameter = [&survey](const Error& error) {
        survey.bad_parameter = error.what();
        for (SurveyedPort& port : survey.ports) port.reason = "a parameter is wrong";
    };
    Settings settings;
    try {
        settings = site.settings();
    } catch (const Error& error) {
        blame_parameter(error);
        return survey;
    }
    // Some values turn out to be wrong only beside this host's ports.
    try {
        decide(survey, settings);
    } catch (const ParameterError& error) {
        blame_parameter(error);
    }
    return survey;
}

std::string as_text(const SurveyedPort& port) {
    const PortFacts& facts = port.facts;
    std::string text = facts.name() + ": " + kind_of(facts) + ", " + state_of(facts) + ", " +
                       std::to_string(port.rate()) + " Mbit/s, MTU " + std::to_string(port.mtu()) +
                       ", NUMA node " + (port.numa_node < 0 ? "unknown" : std::to_string(port.numa_node)) +
                       "\n";
    const auto line = [&text](std::string label, const std::string& value) {
        label.resize(10, ' ');
        text += "  " + label + value + "\n";
    };
    line("used", port.is_used() ? "yes" : "no: " + port.reason);
    if (port.chosen) line("address", address_of(*port.chosen));
    if (port.data_path) line("data path", port.data_path->describe());
    if (const std::string firmware = firmware_of(port.limits); !firmware.empty()) line("firmware", firmware);
    if (!port.pcie_links.empty()) line("PCIe", describe(port.pcie_links.front()));
    line("errors", describe(port.error_counters));
    std::vector<std::string> limits;
    for (const auto& [name, value] : limits_of(port.limits))
        limits.push_back(name + " " + std::to_string(value));
    line("limits",
         join_names(limits) + (port.limits.atomic_cap == IBV_ATOMIC_NONE ? ", no atomics" : ", atomics"));
    for (const auto& [kind, objection] : port.verdicts)
        line(to_string(kind), objection ? "no: " + objection->reason : "yes");
    return text;
}

Json as_json(const SurveyedPort& port) {
    const PortFacts& facts = port.facts;
    Json limits = Json::object();
    for (auto [name, value] : limits_of(port.limits)) {
        std::ranges::replace(name, ' ', '_');
        limits.set(name, value);
    }
    limits.set("atomics", port.limits.atomic_cap != IBV_ATOMIC_NONE);
    Json connectors = Json::object();
    for (const auto& [kind, objection] : port.verdicts) {
        connectors.set(
            to_string(kind),
            Json::object().set("serves", !objection).set("reason", objection ? objection->reason : Json()));
    }
    Json json = Json::object();
    json.set("port", facts.name()).set("kind", kind_of(facts)).set("state", state_of(facts));
    json.set("megabits_per_second", port.rate()).set("mtu", port.mtu());
    json.set("numa_node", port.numa_node < 0 ? Json() : Json(port.numa_node));
    json.set("used", port.is_used()).set("reason", port.is_used() ? Json() : Json(port.reason));
    json.set("address", port.chosen ? Json(address_of(*port.chosen)) : Json());
    json.set("data_path", port.data_path ? Json(port.data_path->name()) : Json());
    add_health(json.set("limits", limits).set("connectors", connectors), port);
    return json;
}

}  // namespace btl_rdma::tools
