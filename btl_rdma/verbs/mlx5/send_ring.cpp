#include "btl_rdma/verbs/mlx5/send_ring.hpp"

#include <array>

#include "btl_rdma/base/error.hpp"

namespace btl_rdma::mlx5 {

SendRing::SendRing(const QpLayout& layout, std::uint32_t qp_number, std::uint32_t depth,
                   BlueFlame& blue_flame)
    : next_(layout.send_queue),
      last_wqe_(layout.send_queue + layout.send_blocks * kBlockBytes - kMostWqeBytes),
      record_(&layout.record->send_blocks),
      blue_flame_(blue_flame),
      blocks_(layout.send_queue),
      block_mask_(layout.send_blocks - 1),
      signal_bits_(layout.send_blocks) {
    if (layout.send_blocks * kBlockBytes < depth * kMostWqeBytes)
        throw Error("libmlx5 has made too short a send queue");
    control_.qp_number = {static_cast<std::uint8_t>(qp_number >> 16),
                          static_cast<std::uint8_t>(qp_number >> 8), static_cast<std::uint8_t>(qp_number)};
}

std::size_t SendRing::build(const ibv_send_wr& request, std::byte* wqe) const {
    std::size_t bytes = sizeof(ControlSegment);
    const auto add = [&](const auto& part) { put(wqe + std::exchange(bytes, bytes + sizeof part), part); };
    const auto& atomic = request.wr.atomic;
    Opcode opcode = Opcode::kSend;
    if (request.opcode == IBV_WR_RDMA_WRITE || request.opcode == IBV_WR_RDMA_READ) {
        opcode = request.opcode == IBV_WR_RDMA_WRITE ? Opcode::kWrite : Opcode::kRead;
        add(address_segment(request.wr.rdma.remote_addr, request.wr.rdma.rkey));
    } else if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
        opcode = Opcode::kFetchAdd;
        add(address_segment(atomic.remote_addr, atomic.rkey));
        add(AtomicSegment{htobe64(atomic.compare_add), 0});
    } else if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
        opcode = Opcode::kCompareSwap;
        add(address_segment(atomic.remote_addr, atomic.rkey));
        add(AtomicSegment{htobe64(atomic.swap), htobe64(atomic.compare_add)});
    }

    const ibv_sge& entry = *request.sg_list;
    if ((request.send_flags & IBV_SEND_INLINE) != 0) {
        add(htobe32(entry.length | kInlineBit));
        std::memcpy(wqe + bytes, reinterpret_cast<const void*>(entry.addr), entry.length);
        bytes += entry.length;
    } else {
        add(DataSegment::of(entry.addr, entry.length, entry.lkey));
    }

    put_control(wqe, opcode, bytes).flags =
        ((request.send_flags & IBV_SEND_SIGNALED) != 0 ? ControlSegment::kSignaled : 0) |
        ((request.send_flags & IBV_SEND_SOLICITED) != 0 ? ControlSegment::kSolicited : 0);
    return bytes;
}

// Each WQE is built in one piece and then copied block by block, so that it may wrap round.
void SendRing::post(const ibv_send_wr* request) {
    alignas(kBlockBytes) std::array<std::byte, kMostWqeBytes> wqe;
    const bool is_alone = request->next == nullptr;
    std::size_t bytes = 0;
    do {
        bytes = whole_blocks(build(*request, wqe.data()));
        signal_bits_[index_ & block_mask_] = static_cast<std::uint8_t>(request->wr_id ^ id_);
        for (std::size_t done = 0; done < bytes; done += kBlockBytes, advance(1))
            std::memcpy(block_at(index_), wqe.data() + done, kBlockBytes);
    } while ((request = request->next) != nullptr);
    next_ = block_at(index_);
    publish();
    is_alone ? blue_flame_.ring_with(wqe.data(), bytes) : blue_flame_.ring(wqe.data());
}

}  // namespace btl_rdma::mlx5
