// Every port of this host, and what the plugin would make of it.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "btl_rdma/base/json.hpp"
#include "btl_rdma/fabric/data_path.hpp"
#include "btl_rdma/fabric/port_facts.hpp"
#include "connect/connections.hpp"
#include "tools/common/site.hpp"
#include "tools/health/error_counters.hpp"
#include "tools/info/pcie_link.hpp"

namespace btl_rdma::tools {

struct SurveyedPort {
    PortFacts facts;
    ibv_device_attr limits;
    int numa_node;
    std::optional<Port> chosen;  // set if the port got as far as the connectors
    std::vector<ConnectorVerdict> verdicts;
    std::optional<SkipCause> cause;           // nothing if the port is used, or if a parameter is wrong
    std::string reason;                       // why the port is not used; empty if it is
    std::optional<DataPathChoice> data_path;  // of a port that is used
    std::vector<PcieLink> pcie_links;
    std::vector<ErrorCounter> error_counters;

    [[nodiscard]] bool is_used() const { return reason.empty(); }
    [[nodiscard]] std::uint32_t rate() const { return megabits_per_second(facts.attributes); }
    [[nodiscard]] std::uint32_t mtu() const {
        return bytes_of_mtu(std::clamp<int>(facts.attributes.active_mtu, 1, 5));
    }
};

struct Survey {
    std::vector<std::string> devices;  // all that the verbs library lists
    std::vector<SkippedPort> closed;   // devices that cannot be opened
    std::vector<SurveyedPort> ports;
    Fabric fabric;
    std::string bad_parameter;  // the error of a wrong parameter, with which the plugin uses no port
};

Survey survey_ports(const Site& site);

std::string as_text(const SurveyedPort& port);
Json as_json(const SurveyedPort& port);

}  // namespace btl_rdma::tools
