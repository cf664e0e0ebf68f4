#pragma once

#include <vector>

#include "btl_rdma/fabric/current_ports.hpp"
#include "connect/route_memory.hpp"

namespace btl_rdma::cpc {

// What the route should carry, in Mbit/s. That of a late route is known only once its local port is up.
std::uint32_t speed_of(const Route& route, CurrentPorts& ports);

// The paths to a peer in the order in which to try them. Among those that are equally likely to work, the
// given order holds.
std::vector<Path> likeliest_first(const std::vector<Path>& paths, const ModexEntry& peer, CurrentPorts& ports,
                                  const RouteMemory& memory);

}  // namespace btl_rdma::cpc
