#pragma once

#include <array>
#include <cstdint>

#include "btl_rdma/transport/flow/deferred_queue.hpp"
#include "btl_rdma/transport/flow/message.hpp"
#include "btl_rdma/transport/flow/rx_window.hpp"
#include "btl_rdma/transport/flow/tx_window.hpp"
#include "btl_rdma/transport/queues/send_pools.hpp"
#include "btl_rdma/transport/queues/statistics.hpp"
#include "btl_rdma/verbs/capabilities.hpp"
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

    // These two post one frag with hardly a check, since `renew_fast_send_budget` has checked ahead all that
    // seldom changes. The first is the inlined send path, into the peer's ring.
    enum class Result : std::uint8_t { kNotSent, kSent, kPostRefused };
    [[gnu::always_inline]] Result send_fast(const Message& message) {
        const std::size_t length = kHeaderBytes + message.size();
        if (length > TxWindow::kRingPreferredBytes || !tx_.ring().has_straight_room_for(length))
            [[unlikely]] {
            return Result::kNotSent;
        }
        Frag* const frag = take_spare(message, length);
        if (frag == nullptr) [[unlikely]] {
            return Result::kNotSent;
        }
        counters_.count_inlined(message.size());
        message.copy_short_to(frag->body());
        return kPostsByLines[(length - 1) / kLineBytes](*this, *frag) ? Result::kSent : Result::kPostRefused;
    }
    // The second takes a credit, for a frag that is too long for the ring, or a peer that has lent none.
    [[gnu::always_inline]] Result send_on_credit(const Message& message) {
        const std::size_t length = kHeaderBytes + message.size();
        const bool suits =
            length > TxWindow::kRingPreferredBytes ? length <= kFragBytes : !tx_.ring().exists();
        // While the pools are short, the queued path has frags acknowledged at once.
        Frag* const frag = suits && !message.is_urgent && tx_.has_ordinary_credit() && !pools_.is_short()
                               ? take_spare(message, length)
                               : nullptr;
        if (frag == nullptr) return Result::kNotSent;
        counters_.count_sent(message.size());
        message.copy_to(frag->body());
        return sends_->post_unsignaled_send(commit_to_receive_buffer(*frag, length)) ? Result::kSent
                                                                                     : Result::kPostRefused;
    }
    // The endpoint allows so many inlined sends as need no further check, and clears that budget whenever
    // anything else happens.
    void renew_fast_send_budget();
    // For when the send queue has more room, and nothing else has happened.
    void extend_fast_send_budget() {
        if (fast_send_limit_ != 0) renew_fast_send_budget();
    }
    void clear_fast_send_budget() { fast_send_limit_ = 0; }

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
    void attach(SendQueue& sends, std::uint8_t device_index, const Capabilities& capabilities,
                const CreditSlot& credit_slot);
    void requeue();
    void fail_all();

  private:
    struct RingWrite {
        LocalSpan from;
        RemoteAddress to;
    };

    // The rest of the inlined path. With the number of lines known, it has no loop and no length to work out.
    // False if the device refused the frag.
    template <std::size_t Lines>
    static bool post_lines(FragSender& sender, Frag& frag);
    using Post = bool (*)(FragSender&, Frag&);
    static const std::array<Post, TxWindow::kRingPreferredBytes / kLineBytes> kPostsByLines;

    // A frag that lacks only its body, if the budget allows one. Null has no effect.
    [[gnu::always_inline]] Frag* take_spare(const Message& message, std::size_t length) {
        Frag* const frag = tx_.sent() < fast_send_limit_ ? pools_.take_spare(length) : nullptr;
        if (frag == nullptr) [[unlikely]] {
            return nullptr;
        }
        frag->header().describe(FragKind::kMessage, message.tag, length);
        return frag;
    }
    [[gnu::always_inline]] LocalSpan commit_to_receive_buffer(Frag& frag, std::size_t length) {
        tx_.commit_to_receive_buffer(frag, rx_.acknowledge());
        return {frag.bytes(), static_cast<std::uint32_t>(length), frag.lkeys[device_index_]};
    }
    template <bool IsStraight = false>
    [[gnu::always_inline]] RingWrite commit_to_ring(Frag& frag, std::size_t length) {
        const std::uint64_t address = tx_.commit_to_ring<IsStraight>(frag, length, rx_.acknowledge());
        return {{frag.bytes(), static_cast<std::uint32_t>(sealed_bytes(length)), frag.lkeys[device_index_]},
                {address, tx_.ring().rkey()}};
    }
    [[nodiscard]] TxWindow::Target target_for(std::size_t length, FragClass frag_class) const {
        return sends_->has_room_for(1) ? tx_.target_for(length, frag_class) : TxWindow::Target::kNone;
    }
    void post(WrBatch& batch, Frag& frag, TxWindow::Target target, FragClass frag_class);
    bool send_segment(WrBatch& batch);
    bool send_packed(WrBatch& batch);

    std::uint64_t fast_send_limit_ = 0;  // the budget lasts until so many frags have been sent
    std::uint8_t device_index_ = 0;
    std::uint16_t most_segment_bytes_ = 0;  // of a body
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
