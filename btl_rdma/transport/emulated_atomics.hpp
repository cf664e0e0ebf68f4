#pragma once

#include <cstdint>
#include <vector>

#include "btl_rdma/transport/outbox.hpp"

namespace btl_rdma {

// Returns the old value.
std::uint64_t apply_atomic(AtomicKind kind, std::uint64_t address, std::uint64_t operand,
                           std::uint64_t expected);

constexpr AtomicKind atomic_kind_of(const Transfer& transfer) {
    return transfer.kind == TransferKind::kFetchAdd ? AtomicKind::kAdd : AtomicKind::kCompareSwap;
}

// Atomics that the target's processor carries out. Requests and replies are packets, so each happens once.
class EmulatedAtomics {
  public:
    explicit EmulatedAtomics(Shared& shared) : shared_(shared) {}

    [[nodiscard]] bool has_replies() const { return !replies_.empty(); }
    [[nodiscard]] bool has_requests() const { return !waiting_.empty(); }
    [[nodiscard]] bool is_idle() const { return !has_replies() && !has_requests() && asked_.empty(); }

    void enqueue(Transfer& transfer) { waiting_.push_back(&transfer); }
    void send_requests(Outbox& outbox, SendQueue::Chain& chain);
    void send_replies(Outbox& outbox, SendQueue::Chain& chain);
    // Both return false if the peer cannot mean it.
    bool on_request(AtomicKind kind, const AtomicRequest& request);
    bool on_reply(const AtomicReply& reply);
    void fail_all();

  private:
    Shared& shared_;
    Fifo<Transfer> waiting_;
    Fifo<Transfer> asked_;
    std::uint32_t asked_count_ = 0;
    std::vector<AtomicReply> replies_;
};

}  // namespace btl_rdma
