// Writes a queue pair's send WQEs and rings for them. The caller keeps count of the room.
#pragma once

#include <cstdint>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "btl_rdma/verbs/mlx5/doorbell.hpp"
#include "btl_rdma/verbs/mlx5/provider.hpp"
#include "btl_rdma/verbs/work.hpp"

namespace btl_rdma::mlx5 {

class SendRing {
  public:
    static constexpr std::size_t kMostInlineBytes = kMostWqeBytes - 2 * kSegmentBytes - kInlineHeaderBytes;

    // Throws Error unless the queue has room for `depth` WQEs of any size.
    SendRing(const QpLayout& layout, std::uint32_t qp_number, std::uint32_t depth, BlueFlame& blue_flame);

    // The ids of all requests are this one, but for the low byte of those that are signalled.
    void set_id(std::uint64_t id) { id_ = id; }
    void set_inline_bytes(std::uint32_t bytes) { inline_bytes_ = bytes; }

    // Posts a chain of requests with one doorbell. Each has one scatter entry, which is not empty.
    void post(const ibv_send_wr* request);

    // These two post one send or write, unsignalled. False, with nothing done, if the WQE might wrap round.
    template <Opcode Op>
    [[gnu::always_inline]] bool try_post_pointer(const LocalSpan& from, const RemoteAddress& to) {
        std::byte* const wqe = next_;
        if (wqe >= last_wqe_) return false;
        put(wqe + kHeadBytes<Op>,
            DataSegment::of(reinterpret_cast<std::uintptr_t>(from.address), from.length, from.lkey));
        ring<Op>(wqe, kHeadBytes<Op> + kSegmentBytes, to);
        return true;
    }
    // This copies whole blocks, and so also refuses data whose last block might run into the next WQE.
    template <Opcode Op>
    [[gnu::always_inline]] bool try_post_inline(const LocalSpan& from, const RemoteAddress& to) {
        constexpr std::size_t kInlineStart = kHeadBytes<Op> + kInlineHeaderBytes;
        std::byte* const wqe = next_;
        if (from.length > kMostInWholeBlocks || from.length > inline_bytes_ || wqe >= last_wqe_)
            [[unlikely]] {
            return false;
        }
        put(wqe + kHeadBytes<Op>, htobe32(from.length | kInlineBit));
#pragma GCC unroll 4
        for (std::size_t done = 0; done < kMostInWholeBlocks; done += kBlockBytes) {
            if (done != 0 && done >= from.length) break;
            std::memcpy(wqe + kInlineStart + done, static_cast<const std::byte*>(from.address) + done,
                        kBlockBytes);
        }
        ring<Op>(wqe, kInlineStart + from.length, to);
        return true;
    }

    // The id of the request that a CQE names. Call it once for each.
    std::uint64_t take_id(std::uint16_t wqe_index) {
        return id_ | std::exchange(signal_bits_[wqe_index & block_mask_], 0);
    }

  private:
    static constexpr std::size_t kMostInWholeBlocks = kMostWqeBytes - kBlockBytes;
    template <Opcode Op>
    static constexpr std::size_t kHeadBytes = Op == Opcode::kSend ? kSegmentBytes : 2 * kSegmentBytes;

    template <class Segment>
    [[gnu::always_inline]] static void put(std::byte* to, const Segment& segment) {
        std::memcpy(to, &segment, sizeof segment);
    }
    static constexpr std::size_t whole_blocks(std::size_t bytes) {
        return (bytes + kBlockBytes - 1) & ~(kBlockBytes - 1);
    }
    static AddressSegment address_segment(std::uint64_t address, std::uint32_t rkey) {
        return {htobe64(address), htobe32(rkey), 0};
    }
    [[gnu::always_inline]] ControlSegment& put_control(std::byte* wqe, Opcode opcode,
                                                       std::size_t bytes) const {
        ControlSegment& control = *new (wqe) ControlSegment(control_);
        control.opcode = opcode;
        control.segments = static_cast<std::uint8_t>((bytes + kSegmentBytes - 1) / kSegmentBytes);
        return control;
    }
    void advance(std::size_t blocks) {
        index_ += blocks;
        control_.index = htobe16(index_);
    }
    void publish() { __atomic_store_n(record_, control_.index, __ATOMIC_RELEASE); }
    // Adds the segments that come before the data, and hands the WQE over.
    template <Opcode Op>
    [[gnu::always_inline]] void ring(std::byte* wqe, std::size_t bytes, const RemoteAddress& to) {
        put_control(wqe, Op, bytes);
        if constexpr (Op != Opcode::kSend) put(wqe + kSegmentBytes, address_segment(to.address, to.rkey));
        next_ = wqe + whole_blocks(bytes);
        advance(whole_blocks(bytes) / kBlockBytes);
        publish();
        blue_flame_.ring_with(wqe, whole_blocks(bytes));
    }
    // Returns the WQE's length in bytes.
    std::size_t build(const ibv_send_wr& request, std::byte* wqe) const;
    [[nodiscard]] std::byte* block_at(std::uint16_t index) const {
        return blocks_ + (index & block_mask_) * kBlockBytes;
    }

    ControlSegment control_{};  // of the next WQE, as far as it is known
    std::byte* next_;           // the block at `index_`
    std::byte* last_wqe_;       // from here on, the longest WQE would reach the end
    __be16* record_;
    BlueFlame& blue_flame_;
    std::uint16_t index_ = 0;  // counts blocks, and wraps as the adapter's does
    std::uint32_t inline_bytes_ = 0;
    std::byte* blocks_;
    std::uint32_t block_mask_;
    std::uint64_t id_ = 0;
    // By block. It is 0 wherever no signalled request is outstanding, so the others need not touch it.
    std::vector<std::uint8_t> signal_bits_;
};

}  // namespace btl_rdma::mlx5
