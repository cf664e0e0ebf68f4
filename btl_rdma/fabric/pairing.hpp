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
    // The route belongs to the best set in which no port is used twice, and is not much slower than the best.
    // The others are fallbacks.
    bool is_rail = false;
    // A port of the route was down when its process started, so the route is only assumed to be this good.
    bool is_late = false;
    std::uint8_t bond_member = 0;           // between two bonds, each pair of members is a rail
    std::uint8_t local_device = 0;          // the local port's Device::index
    std::uint32_t megabits_per_second = 0;  // of the slower port

    [[nodiscard]] bool joins(std::uint8_t local, std::uint8_t remote) const {
        return local_port == local && remote_port == remote;
    }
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
