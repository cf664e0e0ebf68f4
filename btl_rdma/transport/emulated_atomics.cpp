#include "btl_rdma/transport/emulated_atomics.hpp"

#include <atomic>

namespace btl_rdma {

std::uint64_t apply_atomic(AtomicKind kind, std::uint64_t address, std::uint64_t operand,
                           std::uint64_t expected) {
    const std::atomic_ref word(*reinterpret_cast<std::uint64_t*>(address));
    if (kind == AtomicKind::kAdd) return word.fetch_add(operand);
    word.compare_exchange_strong(expected, operand);
    return expected;
}

void EmulatedAtomics::send_requests(Outbox& outbox, SendQueue::Chain& chain) {
    for (; has_requests() && asked_count_ < kMaxAtomicsInFlight; ++asked_count_) {
        const Transfer& transfer = *waiting_.front();
        const AtomicRequest request{transfer.remote, transfer.operand, transfer.expected,
                                    transfer.remote_keys};
        if (!outbox.send_control(chain, PacketKind::kAtomicRequest, Outbox::Class::kUrgent, bytes_of(request),
                                 static_cast<std::uint8_t>(atomic_kind_of(transfer)))) {
            return;
        }
        asked_.push_back(waiting_.pop_front());
    }
}

void EmulatedAtomics::send_replies(Outbox& outbox, SendQueue::Chain& chain) {
    auto reply = replies_.begin();
    while (reply != replies_.end() &&
           outbox.send_control(chain, PacketKind::kAtomicReply, Outbox::Class::kData, bytes_of(*reply))) {
        ++reply;
    }
    replies_.erase(replies_.begin(), reply);
}

bool EmulatedAtomics::on_request(AtomicKind kind, const AtomicRequest& request) {
    if (kind != AtomicKind::kAdd && kind != AtomicKind::kCompareSwap) return false;
    if (replies_.size() >= kMaxAtomicsInFlight) return false;
    if (request.address % sizeof(std::uint64_t) == 0 &&
        shared_.memory.allows_atomic(request.address, request.keys)) {
        replies_.push_back({apply_atomic(kind, request.address, request.operand, request.expected), 0});
    } else {
        replies_.push_back({0, 1});
    }
    return true;
}

bool EmulatedAtomics::on_reply(const AtomicReply& reply) {
    if (asked_.empty()) return false;
    Transfer& transfer = *asked_.pop_front();
    --asked_count_;
    const std::uint64_t old_value = reply.old_value;
    transfer.failed = reply.refused != 0;
    if (!transfer.failed) std::memcpy(transfer.local, &old_value, sizeof old_value);
    shared_.finish(transfer);
    return true;
}

void EmulatedAtomics::fail_all() {
    replies_.clear();
    asked_count_ = 0;
    waiting_.prepend(asked_);
    while (has_requests()) {
        waiting_.front()->failed = true;
        shared_.finish(*waiting_.pop_front());
    }
}

}  // namespace btl_rdma
