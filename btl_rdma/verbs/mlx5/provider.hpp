// Asks libmlx5 where the queues that it has made lie. It is not linked, since many hosts lack it.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

#include "btl_rdma/verbs/mlx5/formats.hpp"

namespace btl_rdma::mlx5 {

// Whether libmlx5 drives the device, and this build can drive its queues instead.
bool can_drive(ibv_context* context);

struct QpLayout {
    QpRecord* record;
    std::byte* send_queue;
    std::uint32_t send_blocks;
    DataSegment* receive_queue;
    std::uint32_t receive_entries;
    std::byte* blue_flame;
    std::uint32_t blue_flame_half_bytes;
};

struct SrqLayout {
    __be32* record;
    SrqWqe* entries;
    // The ends of the list of free entries.
    std::uint32_t head;
    std::uint32_t tail;
};

struct CqLayout {
    CqRecord* record;
    std::byte* entries;
    std::uint32_t entry_count;
    std::uint32_t entry_bytes;
    std::byte* registers;
    std::uint32_t number;
};

// These need `can_drive`. They throw Error if the entries are not those of formats.hpp, as when libmlx5 has
// been told to sign them. Afterwards the provider must neither post to the queue nor poll it.
QpLayout layout_of(ibv_qp* queue_pair);
SrqLayout layout_of(ibv_srq* queue);
CqLayout layout_of(ibv_cq* queue);

}  // namespace btl_rdma::mlx5
