#pragma once

#include <cstdint>

#include "btl_rdma/transport/flow/deferred_queue.hpp"
#include "btl_rdma/transport/flow/message.hpp"
#include "btl_rdma/transport/flow/rx_window.hpp"
#include "btl_rdma/transport/flow/tx_window.hpp"
#include "btl_rdma/transport/queues/send_pools.hpp"
#include "btl_rdma/transport/queues/statistics.hpp"
#include "btl_rdma/verbs/send_queue.hpp"

namespace btl_rdma {

// Turns the messages to one peer into frags, and posts them on its primary connection as the TxWindow allows.
// Messages that cannot leave wait here, and then leave packed together.
class FragSender {
  public:
    FragSender(SendPools& pools, DeferredQueue<Outgoing>& finished, Counters& totals)
        : pools_(pools), finished_(finished), totals_(totals) {}

    // Every frag acknowledges what has come the other way, so both windows are here.
    TxWindow& tx() { return tx_; }
    RxWindow& rx() { return rx_; }
    [[nodiscard]] const TxWindow& tx() const { return tx_; }
    [[nodiscard]] const RxWindow& rx() const { return rx_; }
    ConnectionCounters& counters() { return counters_; }

    // The inlined send path: one frag, into the peer's ring. All that seldom changes was checked ahead, by
    // `renew_fast_send_budget`.
    enum class Result : std::uint8_t { kNotSent, kSent, kPostRefused };
    [[gnu::always_inline]] Result send_fast(const Message& message) {
        const std::size_t length = kHeaderBytes + message.size();
        const bool may_leave = fast_send_budget_ != 0 && length <= TxWindow::kRingPreferredBytes &&
                               tx_.ring().has_room_for(length);
        Frag* const spare = may_leave ? pools_.take_spare(length) : nullptr;
        if (spare == nullptr) [[unlikely]] {
            return Result::kNotSent;
        }
        --fast_send_budget_;
        Frag& frag = *spare;
        counters_.count_sent(message.size());
        frag.header().describe(FragKind::kMessage, message.tag, length);
        message.copy_to(frag.body());
        const RingWrite write = commit_to_ring(frag, length);
        return sends_->post_unsignaled_write(write.from, write.to) ? Result::kSent : Result::kPostRefused;
    }
    // The endpoint allows so many inlined sends as need no further check, and clears that budget whenever
    // anything else happens.
    void renew_fast_send_budget();
    void clear_fast_send_budget() { fast_send_budget_ = 0; }

    // The queued send path. These add work requests to `batch`, and return false if the frag cannot leave
    // now.
    bool send_message(WrBatch& batch, const Message& message);
    bool send_copy(WrBatch& batch, FragKind kind, FragClass frag_class, const Message& body = {});
    // Calls `fill(body)`, which returns the tag, only if the frag can leave.
    template <class Fill>
    bool send_frag(WrBatch& batch, FragKind kind, FragClass frag_class, std::size_t body_bytes,
                   const Fill& fill) {
        const std::size_t length = kHeaderBytes + body_bytes;
        const TxWindow::Target target = target_for(length, frag_class);
        if (target == TxWindow::Target::kNone) return false;
        Frag* frag = pools_.take(length);
        if (frag == nullptr) return false;
        frag->header().describe(kind, fill(frag->body()), length);
        post(batch, *frag, target, frag_class);
        return true;
    }
    // Returns how many frags it has resent. Nothing else may be sent while `has_resends`.
    std::uint32_t resend(WrBatch& batch);
    void send_waiting(WrBatch& batch);

    void enqueue(Outgoing& outgoing) { waiting_.push_back(&outgoing); }
    [[nodiscard]] bool has_waiting() const { return !waiting_.empty(); }
    [[nodiscard]] bool has_resends() const { return tx_.next_resend() != nullptr; }

    // From `attach` to `requeue`, frags go to this queue. The credit slot is where their acknowledgements
    // land.
    void attach(SendQueue& sends, std::uint8_t device_index, const CreditSlot& credit_slot);
    void requeue();
    void fail_all();

  private:
    struct RingWrite {
        LocalSpan from;
        RemoteAddress to;
    };

    [[gnu::always_inline]] RingWrite commit_to_ring(Frag& frag, std::size_t length) {
        ++counters_.ring_frags_sent;
        const std::uint64_t address = tx_.commit_to_ring(frag, length, rx_.acknowledge());
        return {{frag.bytes(), static_cast<std::uint32_t>(sealed_bytes(length)), frag.lkeys[device_index_]},
                {address, tx_.ring().rkey()}};
    }
    [[nodiscard]] TxWindow::Target target_for(std::size_t length, FragClass frag_class) const {
        return sends_->has_room_for(1) ? tx_.target_for(length, frag_class) : TxWindow::Target::kNone;
    }
    void post(WrBatch& batch, Frag& frag, TxWindow::Target target, FragClass frag_class);
    bool send_segment(WrBatch& batch);
    bool send_packed(WrBatch& batch);

    std::uint32_t fast_send_budget_ = 0;
    std::uint8_t device_index_ = 0;
    SendQueue* sends_ = nullptr;
    SendPools& pools_;
    ConnectionCounters counters_;
    RxWindow rx_;
    TxWindow tx_;
    Fifo<Outgoing> waiting_;
    DeferredQueue<Outgoing>& finished_;
    Counters& totals_;
};

}  // namespace btl_rdma
