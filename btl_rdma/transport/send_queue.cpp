#include "btl_rdma/transport/send_queue.hpp"

namespace btl_rdma {

SendQueue::SendQueue(const FittedQueuePair& queue_pair, std::uint32_t depth, std::uint64_t id)
    : extended_(queue_pair.extended),
      queue_pair_(queue_pair.handle.get()),
      inline_bytes_(queue_pair.inline_bytes),
      depth_(depth) {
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
    return transfer_stripes_ && std::ranges::any_of(*transfer_stripes_, [](const Stripe& stripe) {
               return stripe.transfer != nullptr && stripe.transfer->is_atomic();
           });
}

std::optional<Stripe> SendQueue::take_completed() {
    if (oldest_ == next_ || (completed_ & bit_of(oldest_)) == 0) return std::nullopt;
    return forget(oldest_++ % kPlaces);
}

std::optional<Stripe> SendQueue::take_newest() {
    if (oldest_ == next_) return std::nullopt;
    return forget(--next_ % kPlaces);
}

void SendQueue::await(const Stripe& stripe) {
    const std::uint32_t place = next_++ % kPlaces;
    completed_ &= ~bit_of(place);
    slots_[place] = static_cast<std::uint8_t>(unsignalled_);
    signalled_slots_ += std::exchange(unsignalled_, 0);
    if (stripe.transfer == nullptr) {
        if (stripe.bytes != 0) probe_place_ = place;
        return;
    }
    if (!transfer_stripes_) transfer_stripes_ = std::make_unique<std::array<Stripe, kPlaces>>();
    (*transfer_stripes_)[place] = stripe;
    ++stripes_;
    stripe_bytes_ += stripe.bytes;
}

Stripe SendQueue::forget(std::uint32_t place) {
    signalled_slots_ -= slots_[place];
    if (place == probe_place_) {
        probe_place_ = kPlaces;
        return kProbe;
    }
    if (stripes_ == 0 || (*transfer_stripes_)[place].transfer == nullptr) return {};
    --stripes_;
    stripe_bytes_ -= (*transfer_stripes_)[place].bytes;
    return std::exchange((*transfer_stripes_)[place], {});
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
