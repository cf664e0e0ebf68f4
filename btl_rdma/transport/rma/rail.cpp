#include "btl_rdma/transport/rma/rail.hpp"

#include <algorithm>
#include <utility>

namespace btl_rdma {

// A stripe takes at most two entries, of which at most one is a read. Most of the queue is left for frags.
bool Rail::has_room_for_stripe() const {
    return sends_.has_room_for(2) && sends_.post_errno() == 0 &&
           stripe_count_ < std::min(sends_.depth(), SendQueue::kSignalSlots) / 2 &&
           stripe_count_ + (has_keepalive_in_flight() ? 1 : 0) < traits_.max_posted_reads;
}

bool Rail::has_atomic_in_flight() const {
    return stripes_ && std::ranges::any_of(*stripes_, [](const Stripe& stripe) {
               return stripe.transfer != nullptr && stripe.transfer->is_atomic();
           });
}

SendQueue::Signal Rail::track(const Stripe& stripe) {
    if (!stripes_) stripes_ = std::make_unique<std::array<Stripe, SendQueue::kSignalSlots>>();
    (*stripes_)[sends_.next_signal_slot()] = stripe;
    ++stripe_count_;
    stripe_bytes_ += stripe.bytes;
    return SendQueue::Signal::kAlways;
}

void Rail::post_keepalive() {
    keepalive_slot_ = sends_.next_signal_slot();
    WrBatch batch(sends_);
    add_fence_read(batch, SendQueue::Signal::kAlways);
    batch.ring_doorbell();
}

std::optional<Stripe> Rail::take_newest_stripe() {
    while (const std::optional<std::uint32_t> slot = sends_.take_newest()) {
        if (const Stripe stripe = forget(*slot); stripe.transfer != nullptr) return stripe;
    }
    return std::nullopt;
}

Stripe Rail::forget(std::uint32_t slot) {
    if (slot == keepalive_slot_) keepalive_slot_.reset();
    if (stripe_count_ == 0 || (*stripes_)[slot].transfer == nullptr) return {};
    --stripe_count_;
    stripe_bytes_ -= (*stripes_)[slot].bytes;
    return std::exchange((*stripes_)[slot], {});
}

}  // namespace btl_rdma
