// The send queue of a reliable-connected queue pair, and the only code that posts to one.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "btl_rdma/verbs/queue_pair_factory.hpp"
#include "btl_rdma/verbs/work.hpp"
#include "btl_rdma_config.h"

namespace btl_rdma {

// Posts work requests and counts the entries that they occupy. Few requests are signalled, and the completion
// of one frees the entries of all before it. Each signalled request has a signal slot until it is taken back.
//
// A completion's id is the queue's id, with the signal slot in bits 1 to 6, or with kNoSlot.
class SendQueue {
  public:
    static constexpr std::uint32_t kMaxDepth = 128;
    // So many entries are kept for acknowledgements and keepalives, which must get through when data cannot.
    static constexpr std::uint32_t kReserved = 2;
    static constexpr std::uint32_t kSignalSlots = 64;
    static constexpr std::uint64_t kSignalSlotBits = (kSignalSlots - 1) << 1;
    // Marks a request that is signalled only for the driver's sake, and whose completion frees nothing.
    static constexpr std::uint64_t kNoSlot = kSignalSlots << 1;
    static constexpr std::uint64_t kOwnIdBits = kSignalSlotBits | kNoSlot;

    enum class Signal : bool { kWhenDue, kAlways };
    enum class Solicit : bool { kNo, kYes };

    // `id` must have none of kOwnIdBits.
    SendQueue(const QpWithCaps& queue_pair, std::uint32_t depth, std::uint64_t id);
    SendQueue(const SendQueue&) = delete;
    SendQueue& operator=(const SendQueue&) = delete;

    // From now on, every send and write of at least so many bytes is signalled.
    void signal_from(std::uint32_t bytes) { signaled_bytes_ = bytes; }

    [[nodiscard]] std::uint32_t depth() const { return depth_; }
    [[nodiscard]] std::uint32_t free_entries() const { return depth_ - unsignaled_ - signaled_entries_; }
    [[nodiscard]] bool has_room_for(std::uint32_t count) const { return free_entries() >= kReserved + count; }
    [[nodiscard]] bool has_signaled_in_flight() const { return oldest_ != next_; }
    // The error number of a post that the device refused, or 0. Nothing is posted after one.
    [[nodiscard]] int post_errno() const { return post_errno_; }

    // How many of the two calls below may be made before anything else is posted.
    [[nodiscard]] std::uint32_t unsignaled_budget() const {
        if (!has_room_for(1) || post_errno_ != 0) return 0;
        return std::min(free_entries() - kReserved, signal_interval() - 1 - unsignaled_);
    }
    // Each posts one request and rings the doorbell. False if the device refused it. The bytes may be read up
    // to the next multiple of 64.
    [[gnu::always_inline]] bool post_unsignaled_write(const LocalSpan& from, const RemoteAddress& to) {
        return post_unsignaled<IBV_WR_RDMA_WRITE>(from, to);
    }
    [[gnu::always_inline]] bool post_unsignaled_send(const LocalSpan& from) {
        return post_unsignaled<IBV_WR_SEND>(from, {});
    }

    // Work requests that leave together when `ring_doorbell` is called. One batch is open at a time.
    class WrBatch {
      public:
        explicit WrBatch(SendQueue& queue) : queue_(queue) {}
        WrBatch(const WrBatch&) = delete;
        WrBatch& operator=(const WrBatch&) = delete;

        void send(const LocalSpan& from, Solicit solicit);
        void write(const LocalSpan& from, const RemoteAddress& to, Signal signal = Signal::kWhenDue);
        // Never inline, for memory that the processor must not read.
        void write_in_place(const LocalSpan& from, const RemoteAddress& to, Signal signal);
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
    void note_completed(std::uint64_t id) {
        if ((id & kNoSlot) == 0) completed_ |= bit_of((id & kSignalSlotBits) >> 1);
    }
    // Frees the oldest signal slot if its request has completed, so slots come back in the order of posting.
    std::optional<std::uint32_t> take_completed();
    // Frees the newest signal slot, on a queue pair that has stopped and will complete nothing more.
    std::optional<std::uint32_t> take_newest();

  private:
    // The last third of the queue takes what is posted while an interval's completion is still to come.
    [[nodiscard]] std::uint32_t signal_interval() const { return (depth_ - kReserved) * 2 / 3; }
    static std::uint64_t bit_of(std::uint32_t slot) { return std::uint64_t{1} << slot % kSignalSlots; }
    std::uint32_t occupy_signal_slot();
    std::uint32_t free_signal_slot(std::uint32_t slot);

    template <ibv_wr_opcode Opcode>
    static constexpr auto kDirect = Opcode == IBV_WR_SEND ? mlx5::Opcode::kSend : mlx5::Opcode::kWrite;
    template <ibv_wr_opcode Opcode>
    [[gnu::always_inline]] bool post_unsignaled(const LocalSpan& from, const RemoteAddress& to) {
        if (direct_ != nullptr && direct_->try_post_inline<kDirect<Opcode>>(from, to)) [[likely]] {
            ++unsignaled_;
            return true;
        }
        return post_single<Opcode>(from.address, from.length, from.lkey, to);
    }
    template <ibv_wr_opcode Opcode>
    [[gnu::noinline]] bool post_single(const void* address, std::uint32_t length, std::uint32_t lkey,
                                       RemoteAddress to) {
        ++unsignaled_;
        if (length > inline_bytes_ && direct_ != nullptr &&
            direct_->try_post_pointer<kDirect<Opcode>>({address, length, lkey}, to))
            return true;
#if BTL_RDMA_HAVE_WR_API
        if (ibv_qp_ex* const queue = extended_; queue != nullptr && length <= inline_bytes_) {
            ibv_wr_start(queue);
            Opcode == IBV_WR_SEND ? ibv_wr_send(queue) : ibv_wr_rdma_write(queue, to.rkey, to.address);
            ibv_wr_set_inline_data(queue, const_cast<void*>(address), length);
            return (post_errno_ = ibv_wr_complete(queue)) == 0;
        }
#endif
        describe(single_, single_entry_, Opcode, {address, length, lkey}, to);
        post(single_);
        return post_errno_ == 0;
    }
    // Fills in all but `next`, for a request that takes no signal slot.
    [[gnu::always_inline]] void describe(ibv_send_wr& request, ibv_sge& entry, ibv_wr_opcode opcode,
                                         const LocalSpan& local, const RemoteAddress& remote) const {
        entry = {reinterpret_cast<std::uintptr_t>(local.address), local.length, local.lkey};
        request.wr_id = id_;
        request.sg_list = &entry;
        request.num_sge = 1;
        request.opcode = opcode;
        request.wr.rdma.remote_addr = remote.address;
        request.wr.rdma.rkey = remote.rkey;
        const bool carries_data = opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE;
        request.send_flags = carries_data && local.length <= inline_bytes_ ? IBV_SEND_INLINE : 0;
        if (carries_data && local.length >= signaled_bytes_) {
            request.send_flags |= IBV_SEND_SIGNALED;
            request.wr_id |= kNoSlot;
        }
    }
    void post(ibv_send_wr& first) {
        if (direct_ != nullptr) return direct_->post(&first);
        post_errno_ = ibv_post_send(queue_pair_, &first, &refused_);
    }

    mlx5::SendRing* direct_;  // null unless the path is direct
    ibv_qp_ex* extended_;
    ibv_qp* queue_pair_;
    std::uint32_t inline_bytes_;
    std::uint32_t unsignaled_ = 0;
    std::uint32_t signaled_bytes_ = UINT32_MAX;
    std::uint64_t id_;
    ibv_sge single_entry_{};
    ibv_send_wr single_{};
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
