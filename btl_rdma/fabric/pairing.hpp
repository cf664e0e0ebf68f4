// Which local port talks to which port of a peer.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "btl_rdma/fabric/host/kernel_routes.hpp"
#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma {

// A pair of ports, one here and one at the peer, that may be able to reach each other.
struct Route {
    std::uint8_t local_port = 0;
    std::uint8_t remote_port = 0;
    // Indices into each port's `addresses`; 0 on an InfiniBand port that has none.
    std::uint8_t local_address = 0;
    std::uint8_t remote_address = 0;
    // The route belongs to the best set in which no port is used twice. The others are fallbacks.
    bool is_rail = false;
};

struct PairingOptions {
    bool same_host = false;
    bool ethernet_loopback = true;
    // Rotates equally good rails, so that the ranks of a node spread over them.
    std::uint32_t spread = 0;
    // Asks the routing table. It is called only for addresses in different subnets, and tests replace it.
    decltype(&kernel_has_route) has_route = kernel_has_route;
};

// Every route that may work, rails first, best first. Empty if the peer cannot be reached.
// A pair of ports that shares several subnets appears once for each.
std::vector<Route> pair_ports(std::span<const Port> local, std::span<const PortDescription> remote,
                              const PairingOptions& options);

}  // namespace btl_rdma
