#include <algorithm>
#include <bit>

#include "test/sim/adapter/queues.hpp"
#include "test/sim/adapter/wqe.hpp"
#include "test/sim/core/dma.hpp"
#include "test/sim/core/queues.hpp"

namespace btl_rdma::sim {
namespace {

constexpr uint32_t kIndexMask = 0xffffff;

// A queue with entries of 128 bytes has both halves, and one of 64 bytes only the second.
struct LongCqe {
    std::array<char, 64> data;
    mlx5_cqe64 cqe;
};

// How far `index` is ahead of `other`; negative if it is behind.
int32_t lead(uint32_t index, uint32_t other) { return static_cast<int32_t>((index - other) << 8) >> 8; }

uint8_t syndrome_of(ibv_wc_status status) {
    switch (status) {
        case IBV_WC_LOC_LEN_ERR:
            return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
        case IBV_WC_LOC_PROT_ERR:
            return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
        case IBV_WC_WR_FLUSH_ERR:
            return MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
        case IBV_WC_REM_INV_REQ_ERR:
            return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
        case IBV_WC_REM_ACCESS_ERR:
            return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
        case IBV_WC_REM_OP_ERR:
            return MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
        case IBV_WC_RETRY_EXC_ERR:
            return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
        case IBV_WC_RNR_RETRY_EXC_ERR:
            return MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR;
        default:
            return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
    }
}

// Up to 32 bytes take the place of the CQE's first fields.
void scatter_to_cqe(LongCqe& entry, const char* data, uint32_t length, uint32_t room) {
    if (!fits_cqe(length, room)) return;
    const bool is_short = length <= 32;
    memcpy(is_short ? static_cast<void*>(&entry.cqe) : entry.data.data(), data, length);
    entry.cqe.op_own |= is_short ? MLX5_INLINE_SCATTER_32 : MLX5_INLINE_SCATTER_64;
}

void describe_send(LongCqe& entry, SendRing& ring, const ibv_wc& wc) {
    const auto tag = std::bit_cast<WqeTag>(wc.wr_id);
    ring.reported = tag.end;
    entry.cqe.wqe_counter = htobe16(tag.index);
    entry.cqe.sop_drop_qpn = htobe32(tag.opcode << 24 | wc.qp_num);
    if (wc.status != IBV_WC_SUCCESS) return;
    entry.cqe.op_own = MLX5_CQE_REQ << 4;
    if (wc.opcode == IBV_WC_SEND || wc.opcode == IBV_WC_RDMA_WRITE) return;
    entry.cqe.byte_cnt = htobe32(wc.byte_len);
    scatter_to_cqe(entry, ring.response.data(), wc.byte_len, ring.response_room);
}

void describe_receive(LongCqe& entry, const SendRing& ring, const ibv_wc& wc, bool solicited) {
    constexpr uint8_t kSolicited = 2;
    mlx5_cqe64& cqe = entry.cqe;
    cqe.wqe_counter = htobe16(wc.wr_id);
    cqe.sop_drop_qpn = htobe32(wc.qp_num);
    if (wc.status != IBV_WC_SUCCESS) return;
    const bool immediate = wc.wc_flags & IBV_WC_WITH_IMM;
    const bool sent = wc.opcode == IBV_WC_RECV;
    const uint8_t opcode = !sent       ? MLX5_CQE_RESP_WR_IMM
                           : immediate ? MLX5_CQE_RESP_SEND_IMM
                                       : MLX5_CQE_RESP_SEND;
    cqe.op_own = opcode << 4 | (solicited ? kSolicited : 0);
    cqe.byte_cnt = htobe32(wc.byte_len);
    cqe.imm_inval_pkey = immediate ? wc.imm_data : htobe32(wc.pkey_index);
    cqe.slid = htobe16(wc.slid);
    cqe.flags_rqpn = htobe32((wc.wc_flags & IBV_WC_GRH ? 1U << 28 : 0) | wc.sl << 24 | wc.src_qp);
    if (sent) scatter_to_cqe(entry, ring.payload.data(), wc.byte_len, ring.payload_room);
}

}  // namespace

void read_consumer_index(Cq& cq) {
    CompletionRing& ring = *cq.ring;
    const uint32_t index = read_record(cq, ring.record).value_or(ring.consumed) & kIndexMask;
    if (index == (ring.consumed & kIndexMask)) return;
    ring.consumed = index;
    if (lead(index, ring.produced) > 0) {
        broken(Rule::kCqOwnership, "process %d has taken %u completions, and the adapter has written %u",
               cq.owner->pid, index, ring.produced & kIndexMask);
    }
}

bool is_full(Cq& cq) {
    const CompletionRing& ring = *cq.ring;
    const auto looks_full = [&] {
        return lead(ring.produced, ring.consumed) >= static_cast<int32_t>(ring.entries);
    };
    if (ring.ignores_overrun || !looks_full()) return false;
    // The queue of a process that has ended only looks full.
    if (!read_record(cq, ring.record)) return false;
    read_consumer_index(cq);
    return looks_full();
}

void write_cqe(Cq& cq, const Qp& qp, const Completion& completion, bool solicited) {
    CompletionRing& ring = *cq.ring;
    const ibv_wc& wc = completion.wc;
    LongCqe entry{};
    entry.cqe.srqn_uidx = htobe32(qp.ring->user_index);
    if (completion.receive)
        describe_receive(entry, *qp.ring, wc, solicited);
    else
        describe_send(entry, *qp.ring, wc);
    if (wc.status != IBV_WC_SUCCESS) {
        reinterpret_cast<uint8_t*>(&entry.cqe)[offsetof(mlx5_err_cqe, syndrome)] = syndrome_of(wc.status);
        entry.cqe.op_own = (completion.receive ? MLX5_CQE_RESP_ERR : MLX5_CQE_REQ_ERR) << 4;
    }
    // The owner bit turns over with each pass, and is in the byte that lands last.
    entry.cqe.op_own |= ring.produced / ring.entries & MLX5_CQE_OWNER_MASK;
    Buffer slot;
    slot.pid = cq.owner->pid;
    slot.add(ring.address_of(ring.produced++), ring.stride);
    copy_in_order(own_buffer(reinterpret_cast<char*>(&entry + 1) - ring.stride, ring.stride), slot);
    if (solicited) ring.solicited = ring.produced;
    ++qp.device->counts.completions;
    ++qp.device->counts.dma_writes;
    ++cq.owner->counts.completions;
}

void arm(Cq& cq, uint32_t command) {
    const CompletionRing& ring = *cq.ring;
    // A command from before the last event is a repeat of one that has been served.
    if ((command >> 28 & 3) != (ring.events_raised & 3) || cq.context->device->removed) return;
    cq.armed = std::max(cq.armed, command & MLX5_CQ_DB_REQ_NOT_SOL ? Armed::kSolicited : Armed::kAny);
    // What the program had not yet taken when it asked raises the event at once.
    const int32_t untaken = lead(ring.produced, command);
    const uint32_t since_solicited = ring.produced - ring.solicited;
    if (untaken > 0 && (cq.armed == Armed::kAny || since_solicited < static_cast<uint32_t>(untaken)))
        notify(cq);
}

}  // namespace btl_rdma::sim
