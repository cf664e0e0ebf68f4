#pragma once

#include <cstdint>

namespace btl_rdma {

// An endpoint's counts at the last tick, from which the next tick tells whether its peer is busy or silent.
struct TrafficMarks {
    std::uint64_t received = 0;
    std::uint64_t acknowledged = 0;
    std::uint32_t idle_seconds = 0;  // since `received` last changed
};

}  // namespace btl_rdma
