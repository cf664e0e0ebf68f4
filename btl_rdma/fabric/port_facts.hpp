// What the verbs library says of a port, before any choice is made.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma {

struct GidEntry {
    Gid gid{};
    int index = 0;
    bool is_roce_v2 = false;
    unsigned interface_index = 0;  // 0 if unknown
};

struct PortFacts {
    std::string device_name;
    std::uint8_t number = 0;
    std::optional<PortKind> kind;
    ibv_port_attr attributes{};
    std::vector<GidEntry> gids;        // only those in use
    std::vector<std::uint16_t> pkeys;  // by index
    std::string sysfs_root;            // "/sys"

    [[nodiscard]] std::string name() const { return device_name + ":" + std::to_string(number); }
};

std::optional<PortKind> classify(ibv_transport_type transport, std::uint8_t link_layer);
std::uint32_t megabits_per_second(const ibv_port_attr& attributes);

// The facts of each port of the device. A port that cannot be queried is reported as down. Each partition key
// costs a file read, so without `all_pkeys` the table ends at the first full membership.
std::vector<PortFacts> query_ports(const Device& device, bool all_pkeys);

}  // namespace btl_rdma
