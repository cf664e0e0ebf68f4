// Which interfaces and IP addresses belong to a port.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "btl_rdma/fabric/host/interfaces.hpp"
#include "btl_rdma/fabric/port_facts.hpp"

namespace btl_rdma {

struct PortAddress {
    IpAddress address;
    const NetworkInterface* interface = nullptr;
    int gid_index = 0;
};

// The network interfaces of a port, including those that are down or have no address.
std::vector<const NetworkInterface*> interfaces_of(const PortFacts& port,
                                                   std::span<const NetworkInterface> all);

// The IP addresses of a port. On RoCE each comes once, with its best GID; if `gid_index` is given, only that
// entry's address comes.
std::vector<PortAddress> addresses_of(const PortFacts& port, std::span<const NetworkInterface> all,
                                      std::optional<int> gid_index);

// Picks at most kMaxPortAddresses of the addresses, best first, from as many subnets as possible.
std::vector<PortAddress> best_addresses(std::span<const PortAddress> addresses);

}  // namespace btl_rdma
