// Which IP addresses the oob connector uses for its TCP side channel.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "btl_rdma/fabric/host/interfaces.hpp"
#include "connect/modex_entry.hpp"

namespace btl_rdma::cpc {

struct SideAddress {
    IpAddress address;
    unsigned interface_index = 0;
};

// Throws ParameterError if an item of btl_rdma_oob_if_include is neither a name nor a subnet.
void validate_side_interfaces(const std::string& oob_if_include);

// The addresses to listen on, best first. Throws ParameterError if btl_rdma_oob_if_include selects nothing.
std::vector<SideAddress> choose_side_addresses(std::span<const NetworkInterface> interfaces,
                                               const std::string& oob_if_include);

// Indices into the peer's side channels, in the order in which to try them.
std::vector<std::uint8_t> rank_side_channels(std::span<const NetworkInterface> interfaces,
                                             std::span<const SideChannel> channels, bool same_host);

}  // namespace btl_rdma::cpc
