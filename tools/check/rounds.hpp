// Which hosts measure together. In one round, no host is in two pairs.
#pragma once

#include "tools/check/grades.hpp"

namespace btl_rdma::tools {

struct Meeting {
    static constexpr std::uint16_t kAllPorts = UINT16_MAX;

    std::uint32_t round;  // from 0
    std::uint32_t from;   // indices of hosts, the lower first
    std::uint32_t to;
    std::uint16_t ports = kAllPorts;  // a bit for each port of `from`
};
static_assert(kMaxPorts <= 16);

struct Schedule {
    std::uint32_t rounds = 0;
    std::vector<Meeting> meetings;
};

// Every pair of up to 32 hosts, or of any number with `has_all_pairs`. Otherwise a sample.
Schedule plan_rounds(std::uint32_t hosts, bool has_all_pairs);

// The suspect links that deserve another measurement. Empty once all have had theirs.
std::vector<Meeting> plan_second_looks(const Observations& seen, const std::vector<Grade>& grades);

}  // namespace btl_rdma::tools
