// The send queue of a reliable-connected queue pair, and the only code that posts to one.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "btl_rdma/verbs/queue_pair_factory.hpp"
#include "btl_rdma_config.h"

namespace btl_rdma {

struct LocalSpan {
    const void* address = nullptr;
    std::uint32_t length = 0;
    std::uint32_t lkey = 0;
};

struct RemoteAddress {
    std::uint64_t address = 0;
    std::uint32_t rkey = 0;
};

// Posts work requests and counts the entries that they occupy. Few requests are signalled, and the completion
// of one frees the entries of all before it. Each signalled request has a signal slot until it is taken back.
//
// A completion's id is the queue's id, with the signal slot in bits 1 to 6.
class SendQueue {
  public:
    static constexpr std::uint32_t kMaxDepth = 128;
    // So many entries are kept for acknowledgements and keepalives, which must get through when data cannot.
    static constexpr std::uint32_t kReserved = 2;
    static constexpr std::uint32_t kSignalSlots = 64;
    static constexpr std::uint64_t kSignalSlotBits = (kSignalSlots - 1) << 1;

    enum class Signal : bool { kWhenDue, kAlways };
    enum class Solicit : bool { kNo, kYes };

    // `id` must have none of kSignalSlotBits.
    SendQueue(const QpWithCaps& queue_pair, std::uint32_t depth, std::uint64_t id);
    SendQueue(const SendQueue&) = delete;
    SendQueue& operator=(const SendQueue&) = delete;

    [[nodiscard]] std::uint32_t depth() const { return depth_; }
    [[nodiscard]] std::uint32_t free_entries() const { return depth_ - unsignaled_ - signaled_entries_; }
    [[nodiscard]] bool has_room_for(std::uint32_t count) const { return free_entries() >= kReserved + count; }
    // The error number of a post that the device refused, or 0. Nothing is posted after one.
    [[nodiscard]] int post_errno() const { return post_errno_; }

    // How many times `post_unsignaled_write` may be called before anything else is posted.
    [[nodiscard]] std::uint32_t unsignaled_budget() const {
        if (!has_room_for(1) || post_errno_ != 0) return 0;
        return std::min(free_entries() - kReserved, signal_interval() - 1 - unsignaled_);
    }
    // Posts one RDMA write and rings the doorbell. False if the device refused it.
    [[gnu::always_inline]] bool post_unsignaled_write(const LocalSpan& from, const RemoteAddress& to) {
        ++unsignaled_;
        const int error = post_write(from, to);
        if (error != 0) [[unlikely]] {
            post_errno_ = error;
        }
        return error == 0;
    }

    // Work requests that leave together when `ring_doorbell` is called. One batch is open at a time.
    class WrBatch {
      public:
        explicit WrBatch(SendQueue& queue) : queue_(queue) {}
        WrBatch(const WrBatch&) = delete;
        WrBatch& operator=(const WrBatch&) = delete;

        void send(const LocalSpan& from, Solicit solicit);
        void write(const LocalSpan& from, const RemoteAddress& to, Signal signal = Signal::kWhenDue);
        void read(const LocalSpan& to, const RemoteAddress& from, Signal signal = Signal::kWhenDue);
        void fetch_add(const LocalSpan& result, const RemoteAddress& word, std::uint64_t addend,
                       Signal signal);
        void compare_swap(const LocalSpan& result, const RemoteAddress& word, std::uint64_t expected,
                          std::uint64_t value, Signal signal);
        void ring_doorbell();

      private:
        static constexpr std::size_t kLength = 16;

        ibv_send_wr& add(ibv_wr_opcode opcode, const LocalSpan& local, const RemoteAddress& remote,
                         Signal signal);

        SendQueue& queue_;
        std::size_t count_ = 0;
        std::array<ibv_send_wr, kLength> requests_;
        std::array<ibv_sge, kLength> entries_;
    };

    // The slot that the next signalled request will have.
    [[nodiscard]] std::uint32_t next_signal_slot() const { return next_ % kSignalSlots; }
    // Notes a successful completion. They can come out of order: Soft-iWARP lets a send overtake a read.
    void note_completed(std::uint64_t id) { completed_ |= bit_of((id & kSignalSlotBits) >> 1); }
    // Frees the oldest signal slot if its request has completed, so slots come back in the order of posting.
    std::optional<std::uint32_t> take_completed();
    // Frees the newest signal slot, on a queue pair that has stopped and will complete nothing more.
    std::optional<std::uint32_t> take_newest();

  private:
    // A whole interval fits in the queue while the completion of the interval before is still to come.
    [[nodiscard]] std::uint32_t signal_interval() const { return (depth_ - kReserved) / 2; }
    static std::uint64_t bit_of(std::uint32_t slot) { return std::uint64_t{1} << slot % kSignalSlots; }
    std::uint32_t occupy_signal_slot();
    std::uint32_t free_signal_slot(std::uint32_t slot);

    [[gnu::always_inline]] int post_write(const LocalSpan& from, const RemoteAddress& to) {
#if BTL_RDMA_HAVE_WR_API
        if (ibv_qp_ex* const queue = extended_; queue != nullptr && from.length <= inline_bytes_) [[likely]] {
            ibv_wr_start(queue);
            ibv_wr_rdma_write(queue, to.rkey, to.address);
            ibv_wr_set_inline_data(queue, const_cast<void*>(from.address), from.length);
            return ibv_wr_complete(queue);
        }
#endif
        prepared_entry_ = {reinterpret_cast<std::uintptr_t>(from.address), from.length, from.lkey};
        prepared_write_.send_flags = from.length <= inline_bytes_ ? IBV_SEND_INLINE : 0;
        prepared_write_.wr.rdma.remote_addr = to.address;
        prepared_write_.wr.rdma.rkey = to.rkey;
        return ibv_post_send(queue_pair_, &prepared_write_, &refused_);
    }

    ibv_qp_ex* extended_;
    ibv_qp* queue_pair_;
    std::uint32_t inline_bytes_;
    std::uint32_t unsignaled_ = 0;
    ibv_sge prepared_entry_{};
    ibv_send_wr prepared_write_{};
    ibv_send_wr* refused_ = nullptr;

    std::uint32_t depth_;
    std::uint32_t signaled_entries_ = 0;
    int post_errno_ = 0;
    std::uint32_t oldest_ = 0;
    std::uint32_t next_ = 0;
    std::uint64_t completed_ = 0;                          // a bit for each signal slot
    std::array<std::uint8_t, kSignalSlots> entries_of_{};  // how many entries each signal slot frees
};

using WrBatch = SendQueue::WrBatch;

}  // namespace btl_rdma
