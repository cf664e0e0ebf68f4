// Which interfaces and IP addresses belong to a port.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "btl_rdma/fabric/interfaces.hpp"
#include "btl_rdma/fabric/port_facts.hpp"

namespace btl_rdma {

struct PortAddress {
    IpAddress address;
    const NetworkInterface* interface = nullptr;
    int gid_index = 0;
};

// Includes those that are down or have no address.
std::vector<const NetworkInterface*> interfaces_of(const PortFacts& port,
                                                   std::span<const NetworkInterface> all);

// On RoCE, each address comes once, with its best GID; or only that of `gid_index`, if one is given.
std::vector<PortAddress> addresses_of(const PortFacts& port, std::span<const NetworkInterface> all,
                                      std::optional<int> gid_index);

// At most kMaxPortAddresses, best first, from as many subnets as possible.
std::vector<PortAddress> best_addresses(std::span<const PortAddress> addresses);

}  // namespace btl_rdma
