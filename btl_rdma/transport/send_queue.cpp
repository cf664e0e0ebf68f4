#include "btl_rdma/transport/send_queue.hpp"

namespace btl_rdma {

SendQueue::SendQueue(const FittedQueuePair& queue_pair, std::uint32_t depth, std::uint64_t id)
    : extended_(queue_pair.extended),
      queue_pair_(queue_pair.handle.get()),
      inline_bytes_(queue_pair.inline_bytes),
      depth_(depth),
      awaited_{} {
    prepared_write_.wr_id = id;
    prepared_write_.sg_list = &prepared_entry_;
    prepared_write_.num_sge = 1;
    prepared_write_.opcode = IBV_WR_RDMA_WRITE;
#if BTL_RDMA_HAVE_WR_API
    if (extended_ == nullptr) return;
    extended_->wr_id = id;
    extended_->wr_flags = IBV_SEND_INLINE;
#endif
}

bool SendQueue::has_atomic_in_flight() const {
    for (std::uint32_t i = oldest_; i != next_; ++i) {
        const Transfer* transfer = awaited_[i % kPlaces].transfer;
        if (transfer != nullptr && transfer->is_atomic()) return true;
    }
    return false;
}

std::optional<Stripe> SendQueue::take_completed() {
    if (oldest_ == next_ || (completed_ & bit_of(oldest_)) == 0) return std::nullopt;
    return forget(awaited_[oldest_++ % kPlaces]);
}

std::optional<Stripe> SendQueue::take_newest() {
    if (oldest_ == next_) return std::nullopt;
    return forget(awaited_[--next_ % kPlaces]);
}

void SendQueue::await(const Stripe& stripe) {
    completed_ &= ~bit_of(next_);
    awaited_[next_++ % kPlaces] = {stripe.transfer, stripe.offset, stripe.bytes, unsignalled_};
    signalled_slots_ += std::exchange(unsignalled_, 0);
    if (stripe.transfer == nullptr) return;
    ++stripes_;
    stripe_bytes_ += stripe.bytes;
}

Stripe SendQueue::forget(const Awaited& awaited) {
    signalled_slots_ -= awaited.slots;
    if (awaited.transfer != nullptr) {
        --stripes_;
        stripe_bytes_ -= awaited.bytes;
    }
    return {awaited.transfer, awaited.offset, awaited.bytes};
}

ibv_send_wr& SendQueue::Chain::add(ibv_wr_opcode opcode, const LocalSpan& local, const RemoteSpan& remote,
                                   const Stripe& stripe) {
    if (count_ == kLength) post();
    entries_[count_] = {reinterpret_cast<std::uintptr_t>(local.address), local.length, local.key};
    ibv_send_wr& request = requests_[count_];
    request = queue_.prepared_write_;
    request.next = &request + 1;
    request.sg_list = &entries_[count_++];
    request.opcode = opcode;
    request.wr.rdma.remote_addr = remote.address;
    request.wr.rdma.rkey = remote.key;
    const bool carries_data = opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE;
    request.send_flags = carries_data && local.length <= queue_.inline_bytes_ ? IBV_SEND_INLINE : 0;
    if (++queue_.unsignalled_ == queue_.signal_interval() || stripe.bytes != 0) {
        request.send_flags |= IBV_SEND_SIGNALED;
        request.wr_id |= queue_.next_ % kPlaces << 1;
        queue_.await(stripe);
    }
    return request;
}

void SendQueue::Chain::post() {
    if (count_ == 0) return;
    requests_[std::exchange(count_, 0) - 1].next = nullptr;
    // After a gap, completions would be taken for those of the wrong requests.
    if (queue_.refusal_ != 0) return;
    queue_.refusal_ = ibv_post_send(queue_.queue_pair_, requests_.data(), &queue_.refused_);
}

}  // namespace btl_rdma
