// Every port of this host, and what the plugin would make of it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "btl_rdma/base/json.hpp"
#include "btl_rdma/fabric/port_facts.hpp"
#include "connect/connections.hpp"
#include "tools/common/site.hpp"

namespace btl_rdma::tools {

struct SurveyedPort {
    PortFacts facts;
    ibv_device_attr limits;
    int numa_node;
    std::optional<Port> chosen;  // if only the connectors are left to decide
    std::vector<ConnectorVerdict> verdicts;
    std::string reason;  // why it is not used; empty if it is
};

struct Survey {
    std::vector<std::string> devices;  // that the verbs library lists
    std::vector<SkippedPort> closed;   // devices that cannot be opened
    std::vector<SurveyedPort> ports;
    Fabric fabric;
    std::string bad_parameter;  // the plugin then uses nothing
};

Survey survey_ports(const Site& site);

std::string as_text(const SurveyedPort& port);
Json as_json(const SurveyedPort& port);

}  // namespace btl_rdma::tools
