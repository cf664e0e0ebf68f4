// The default check: latency and bandwidth of each rail between pairs of hosts.
#pragma once

#include <array>

#include "tools/check/local_node.hpp"

namespace btl_rdma::tools {

struct LinkResult {
    std::uint32_t from;  // indices of members
    std::uint32_t to;
    std::optional<Route> route;       // nothing if the hosts have no rail
    double microseconds = 0;          // the round trip of an 8-byte read
    double megabytes_per_second = 0;  // of the slower direction
    std::array<char, 600> failure{};
    bool is_slow = false;

    [[nodiscard]] bool is_broken() const { return failure.front() != '\0'; }
};

using Pairing = std::vector<std::pair<std::uint32_t, std::uint32_t>>;

// Rounds in which no host is in two pairs. Up to 32 hosts they hold every pair, and above that a sample.
std::vector<Pairing> plan_rounds(std::uint32_t hosts);

// Measures every link. All ranks must call this, and only rank 0 gets the results.
std::vector<LinkResult> measure_links(Launch& launch, LocalNode& node);

}  // namespace btl_rdma::tools
