// Reads a completion queue's CQEs, and finds the request that each is about.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "btl_rdma/verbs/mlx5/receive_ring.hpp"
#include "btl_rdma/verbs/mlx5/send_ring.hpp"

namespace btl_rdma::mlx5 {

class CompletionRing {
  public:
    explicit CompletionRing(const CqLayout& layout);

    // These say whose CQEs come here. A receive is the SRQ's unless its queue pair has a ring of its own.
    void attach(std::uint32_t qp_number, SendRing& ring) { senders_[qp_number] = &ring; }
    void attach(std::uint32_t qp_number, PrivateReceiveRing& ring) { receivers_[qp_number] = &ring; }
    void attach(SharedReceiveRing& ring) { shared_ = &ring; }
    // For a queue pair that has been destroyed, and whose number may be given out again. Of its CQEs that
    // are left, only those of the SRQ are still reported, and with the queue pair's number as 0.
    void detach(std::uint32_t qp_number);

    [[nodiscard, gnu::always_inline]] bool is_ready() const {
        return ((__atomic_load_n(&next_->kind_and_owner, __ATOMIC_ACQUIRE) ^ owner_) & Cqe::kOwner) == 0;
    }
    [[gnu::always_inline]] bool poll(Completion& completion) {
        if (!is_ready()) return false;
        const Cqe& cqe = *next_;
        // Nearly all CQEs are of the SRQ's buffers, since few sends are signalled.
        if (cqe.kind() != Cqe::Kind::kReceived || cqe.is_scattered() || !receivers_.empty()) [[unlikely]] {
            return take_any(completion);
        }
        completion = {shared_->take(be16toh(cqe.wqe_index)).id, IBV_WC_SUCCESS, cqe.qp_number(),
                      be32toh(cqe.bytes)};
        advance();
        return true;
    }

    // Asks for one event. These two belong to one thread, which need not be the one that polls.
    void arm(bool only_solicited);
    void note_event() { ++events_; }

  private:
    static constexpr std::uint32_t kConsumedBits = 0xffffff;

    [[nodiscard]] Cqe& entry(std::uint32_t count) const {
        const std::size_t index = count & (layout_.entry_count - 1);
        return reinterpret_cast<Cqe*>(layout_.entries + (index + 1) * layout_.entry_bytes)[-1];
    }
    [[nodiscard]] std::uint8_t owner_at(std::uint32_t count) const {
        return (count & layout_.entry_count) != 0 ? Cqe::kOwner : 0;
    }
    // Gives the entry back to the adapter.
    [[gnu::always_inline]] void advance() {
        const std::uint32_t count = ++consumed_;
        write_record(layout_.record->consumed, count & kConsumedBits);
        next_ = &entry(count);
        owner_ = owner_at(count);
    }
    [[gnu::noinline]] bool take_any(Completion& completion);
    // False if nobody waits for it.
    bool decode(const Cqe& cqe, Completion& completion);

    Cqe* next_;
    std::uint8_t owner_ = 0;  // what the adapter writes on this pass
    std::uint32_t consumed_ = 0;
    CqLayout layout_;
    SharedReceiveRing* shared_ = nullptr;
    std::unordered_map<std::uint32_t, PrivateReceiveRing*> receivers_;
    std::unordered_map<std::uint32_t, SendRing*> senders_;
    std::uint32_t events_ = 0;
};

}  // namespace btl_rdma::mlx5
