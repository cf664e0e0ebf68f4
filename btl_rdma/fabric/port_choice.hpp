// Turns what a port offers and what the user asked for into a usable port. Touches no device.
#pragma once

#include <span>
#include <string>
#include <variant>

#include "btl_rdma/fabric/discovery.hpp"
#include "btl_rdma/fabric/port_filter.hpp"

namespace btl_rdma {

// Why the port cannot be used now, for want of a link or a subnet manager; or nothing if it is active.
std::optional<SkippedPort> why_inactive(const PortFacts& facts);

// The port, not yet tied to a Device, or the reason why it cannot be used.
std::variant<Port, SkippedPort> choose_port(const PortFacts& facts,
                                            std::span<const NetworkInterface> interfaces,
                                            const PortFilter& filter, const DiscoverySettings& settings);

// Brings up to date all that can change about a port while it keeps its addresses and its partition.
void update_port(Port& port, const PortFacts& facts);

// Throws ParameterError if the partition key or the GID index applies to some active port and fits none.
void check_table_settings(std::span<const PortFacts> ports, const DiscoverySettings& settings);

}  // namespace btl_rdma
