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
    uint32_t srq_depth;  // 0 if there are no shared receive queues
};

// What a driver offers, and its ways. A model has any number of these bits.
enum Trait : uint32_t {
    kAtomics = 1U << 0,
    kExtendedQp = 1U << 1,
    kExtendedCq = 1U << 2,
    kThreadDomains = 1U << 3,
    kRoceV2Only = 1U << 4,
    kNoSolicitedArming = 1U << 5,
    kNoMessageLimit = 1U << 6,       // max_msg_sz is reported as 0
    kLateFlags = 1U << 7,            // ibv_wr_complete builds the header, from the flags as they are then
    kIgnoresInline = 1U << 8,        // inline data is granted, and then sent from the buffer by its key
    kMergesWriteAndSend = 1U << 9,   // if they are a whole chain, and the send has 16 bytes
    kRefusesPortZero = 1U << 10,     // in rdma_connect
    kRefusesExcessReads = 1U << 11,  // in place of queueing them
    kShortReads = 1U << 12,          // a read that has landed in part can report success
    kLosesSharedReceives = 1U << 13  // one in which a send has landed in part never completes
};

// Plain data, since each device holds a copy.
struct Model {
    Link link;
    uint32_t vendor = 0;
    uint32_t part = 0;
    uint32_t gigabits = 0;  // 0 if the driver does not know
    Limits limits;
    uint32_t traits = 0;
    uint16_t ethernet_lid = 0;  // it means nothing, but some drivers report one
    // Only an iWARP adapter has this: how long its driver keeps up a request, which nothing can withdraw.
    uint32_t request_seconds = 0;

    [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
};

struct Profile {
    std::string_view name;
    std::array<const Model*, 3> rails{};  // a host has one of each for every rail
    const Model* management = nullptr;    // and one of this
    void (*imply)(Options&) = nullptr;    // sets the options that belong to this kind of machine
};

std::span<const Profile> profiles();
// The model as the options of the run change it.
Model adapted(Model model, const Options& options);

}  // namespace btl_rdma::sim
