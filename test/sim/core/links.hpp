// The speed of a link: how a port reports it, and the time that bytes take on it.
#pragma once

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

struct Speed {
    uint32_t gigabits;
    uint8_t width;  // the codes of ibv_port_attr
    uint32_t lane_rate;
};

// Verbs have no code for less than 2.5 Gbit/s, so that is what a port of 1 Gbit/s reports.
constexpr auto kSpeeds = std::to_array<Speed>({{1, 1, 1},
                                               {10, 1, 8},
                                               {25, 1, 32},
                                               {40, 2, 8},
                                               {50, 16, 32},
                                               {56, 2, 16},
                                               {100, 2, 32},
                                               {200, 2, 64},
                                               {400, 2, 128},
                                               {800, 2, 256}});

Speed speed_of(const Device& device);

// Counts the bytes at both ports. Returns when they will have crossed, or 0 if that is not worth waiting for.
// `start` is when they could first have been sent.
Nanoseconds occupy_link(const Qp& from, const Qp& to, uint64_t bytes, Nanoseconds start);

}  // namespace btl_rdma::sim
