#include "tools/info/survey.hpp"

#include <algorithm>

#include "btl_rdma/fabric/name_list.hpp"
#include "connect/sa/path_record.hpp"

namespace btl_rdma::tools {
namespace {

void list_ports(Survey& survey) {
    for (const auto& device : open_devices(survey.closed)) {
        survey.devices.push_back(device->name);
        for (PortFacts& facts : query_ports(*device, false))
            survey.ports.push_back({std::move(facts), device->limits, device->numa_node, {}, {}, {}, {}, {}});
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

int mtu_of(const PortFacts& facts) {
    return bytes_of_mtu(std::clamp<int>(facts.attributes.active_mtu, 1, 5));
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
                       std::to_string(megabits_per_second(facts.attributes)) + " Mbit/s, MTU " +
                       std::to_string(mtu_of(facts)) + ", NUMA node " +
                       (port.numa_node < 0 ? "unknown" : std::to_string(port.numa_node)) + "\n";
    const auto line = [&text](std::string label, const std::string& value) {
        label.resize(10, ' ');
        text += "  " + label + value + "\n";
    };
    line("used", port.reason.empty() ? "yes" : "no: " + port.reason);
    if (port.chosen) line("address", address_of(*port.chosen));
    if (port.data_path) line("data path", port.data_path->describe());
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
    json.set("megabits_per_second", megabits_per_second(facts.attributes)).set("mtu", mtu_of(facts));
    json.set("numa_node", port.numa_node < 0 ? Json() : Json(port.numa_node));
    json.set("used", port.reason.empty()).set("reason", port.reason.empty() ? Json() : Json(port.reason));
    json.set("address", port.chosen ? Json(address_of(*port.chosen)) : Json());
    json.set("data_path", port.data_path ? Json(port.data_path->name()) : Json());
    return json.set("limits", limits).set("connectors", connectors);
}

}  // namespace btl_rdma::tools
