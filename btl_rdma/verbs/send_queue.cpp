#include "btl_rdma/verbs/send_queue.hpp"

#include <utility>

namespace btl_rdma {

SendQueue::SendQueue(const QpWithCaps& queue_pair, std::uint32_t depth, std::uint64_t id)
    : direct_(queue_pair.direct ? &queue_pair.direct->sends() : nullptr),
      extended_(direct_ == nullptr ? queue_pair.extended : nullptr),
      queue_pair_(queue_pair.handle.get()),
      inline_bytes_(queue_pair.inline_bytes),
      id_(id),
      depth_(depth) {
    if (direct_ != nullptr) {
        direct_->set_id(id);
        direct_->set_inline_bytes(inline_bytes_);
    }
#if BTL_RDMA_HAVE_WR_API
    if (extended_ == nullptr) return;
    extended_->wr_id = id;
    extended_->wr_flags = IBV_SEND_INLINE;
#endif
}

std::optional<std::uint32_t> SendQueue::take_completed() {
    if (oldest_ == next_ || (completed_ & bit_of(oldest_)) == 0) return std::nullopt;
    return free_signal_slot(oldest_++ % kSignalSlots);
}

std::optional<std::uint32_t> SendQueue::take_newest() {
    if (oldest_ == next_) return std::nullopt;
    return free_signal_slot(--next_ % kSignalSlots);
}

std::uint32_t SendQueue::occupy_signal_slot() {
    const std::uint32_t slot = next_++ % kSignalSlots;
    completed_ &= ~bit_of(slot);
    entries_of_[slot] = static_cast<std::uint8_t>(unsignaled_);
    signaled_entries_ += std::exchange(unsignaled_, 0);
    return slot;
}

std::uint32_t SendQueue::free_signal_slot(std::uint32_t slot) {
    signaled_entries_ -= entries_of_[slot];
    return slot;
}

ibv_send_wr& WrBatch::add(ibv_wr_opcode opcode, const LocalSpan& local, const RemoteAddress& remote,
                          Signal signal) {
    if (count_ == kLength) ring_doorbell();
    ibv_send_wr& request = requests_[count_] = queue_.single_;
    queue_.describe(request, entries_[count_++], opcode, local, remote);
    request.next = &request + 1;
    if (++queue_.unsignaled_ == queue_.signal_interval() || signal == Signal::kAlways) {
        request.send_flags |= IBV_SEND_SIGNALED;
        request.wr_id = queue_.id_ | queue_.occupy_signal_slot() << 1;
    }
    return request;
}

void WrBatch::send(const LocalSpan& from, Solicit solicit) {
    // cxgb4 merges a write and a send of 16 bytes, if they are all of a chain, and the send then wakes
    // nobody.
    constexpr std::uint32_t kMergedBytes = 16;
    if (solicit == Solicit::kYes && count_ == 1 && from.length == kMergedBytes) ring_doorbell();
    ibv_send_wr& request = add(IBV_WR_SEND, from, {}, Signal::kWhenDue);
    if (solicit == Solicit::kYes) request.send_flags |= IBV_SEND_SOLICITED;
}

void WrBatch::write(const LocalSpan& from, const RemoteAddress& to, Signal signal) {
    add(IBV_WR_RDMA_WRITE, from, to, signal);
}

void WrBatch::write_in_place(const LocalSpan& from, const RemoteAddress& to, Signal signal) {
    add(IBV_WR_RDMA_WRITE, from, to, signal).send_flags &= ~IBV_SEND_INLINE;
}

void WrBatch::read(const LocalSpan& to, const RemoteAddress& from, Signal signal) {
    add(IBV_WR_RDMA_READ, to, from, signal);
}

void WrBatch::fetch_add(const LocalSpan& result, const RemoteAddress& word, std::uint64_t addend,
                        Signal signal) {
    add(IBV_WR_ATOMIC_FETCH_AND_ADD, result, word, signal).wr.atomic = {word.address, addend, 0, word.rkey};
}

void WrBatch::compare_swap(const LocalSpan& result, const RemoteAddress& word, std::uint64_t expected,
                           std::uint64_t value, Signal signal) {
    add(IBV_WR_ATOMIC_CMP_AND_SWP, result, word, signal).wr.atomic = {word.address, expected, value,
                                                                      word.rkey};
}

void WrBatch::ring_doorbell() {
    if (count_ == 0) return;
    requests_[std::exchange(count_, 0) - 1].next = nullptr;
    // After a refused request, later completions would free the entries of requests that were never posted.
    if (queue_.post_errno_ == 0) queue_.post(requests_.front());
}

}  // namespace btl_rdma
