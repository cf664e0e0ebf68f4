// Turns what a port offers and what the user asked for into a usable port. Touches no device.
#pragma once

#include <span>
#include <string>
#include <variant>

#include "btl_rdma/fabric/discovery.hpp"
#include "btl_rdma/fabric/port_filter.hpp"

namespace btl_rdma {

// The port, not yet tied to a Device, or the reason why it cannot be used.
std::variant<Port, SkippedPort> choose_port(const PortFacts& facts,
                                            std::span<const NetworkInterface> interfaces,
                                            const PortFilter& filter, const DiscoverySettings& settings);

// Throws ParameterError if the partition key or the GID index applies to some active port and fits none.
void check_table_settings(std::span<const PortFacts> ports, const DiscoverySettings& settings);

}  // namespace btl_rdma
