// The models of adapter, and the kinds of machine that are built from them.
#pragma once

#include <span>

#include "test/sim/core/options.hpp"

namespace btl_rdma::sim {

enum class Link : uint8_t { kInfiniband, kRoce, kIwarp };

constexpr int kMaxScatter = 16;

struct Limits {
    uint32_t queue_depth;
    uint32_t scatter;
    uint32_t read_scatter;
    uint32_t inline_bytes;
    int cq_depth;
    uint8_t reads_in_flight;
    bool srq;
};

// Plain data, since each device holds a copy.
struct Model {
    Link link;
    uint32_t vendor = 0;
    uint32_t part = 0;
    uint32_t gigabits = 0;  // 0 if the driver does not know
    Limits limits;
};

struct Profile {
    std::string_view name;
    std::array<const Model*, 3> rails{};  // a host has one of each for every rail
    const Model* management = nullptr;    // and one of this
    void (*imply)(Options&) = nullptr;    // sets the options that belong to this kind of machine
};

std::span<const Profile> profiles();

}  // namespace btl_rdma::sim
