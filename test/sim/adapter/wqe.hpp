// The format of a send queue's entries.
#pragma once

#include <infiniband/mlx5dv.h>

#include <span>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

constexpr uint32_t kSegmentBytes = 16;

// The first eight bytes of a WQE, which are also its doorbell.
struct WqeHeader {
    explicit WqeHeader(const void* wqe);
    [[nodiscard]] uint32_t blocks() const { return (bytes + kWqeBlock - 1) / kWqeBlock; }

    uint8_t modifier;
    uint16_t index;
    uint8_t opcode;
    uint32_t qp_number;
    uint32_t bytes;
};

// What a request's CQE has to tell. It travels as the request's identifier.
struct WqeTag {
    uint16_t index;
    uint16_t end;  // the block after its last
    uint32_t opcode;
};

// Reads up to `blocks` blocks from `index` on, round the end of the queue. False if the owner has ended.
bool read_blocks(const Qp& qp, uint16_t index, uint32_t blocks, char* out);

// A WQE that breaks a rule becomes a request that fails in its turn.
Request& decode_wqe(const Qp& qp, std::span<const char> wqe);
Request& refused_request(ibv_wc_status status);

// A length of zero stands for 2 GiB.
inline ibv_sge decode_pointer(const mlx5_wqe_data_seg& segment) {
    const uint32_t length = be32toh(segment.byte_count);
    return {be64toh(segment.addr), length ? length : 1U << 31, be32toh(segment.lkey)};
}

}  // namespace btl_rdma::sim
