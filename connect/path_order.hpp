#pragma once

#include <vector>

#include "btl_rdma/fabric/current_ports.hpp"
#include "connect/route_memory.hpp"

namespace btl_rdma::cpc {

// What the route should carry, in Mbit/s. A link may come up late, or come back slower, so the latest word
// counts.
std::uint32_t speed_of(const ModexEntry& peer, const Route& route, CurrentPorts& ports,
                       const RouteMemory& memory);

// The paths to a peer in the order in which to try them. Among those that are equally likely to work, the
// given order holds.
std::vector<Path> likeliest_first(const std::vector<Path>& paths, const ModexEntry& peer, CurrentPorts& ports,
                                  const RouteMemory& memory);

}  // namespace btl_rdma::cpc
