#include "btl_rdma/transport/rma/transfer_queue.hpp"

#include <algorithm>
#include <utility>

#include "btl_rdma/transport/rma/read_mark.hpp"
#include "btl_rdma/transport/wire/bytes.hpp"

namespace btl_rdma {
namespace {

// Stripes are limited even on one rail, because a fault costs those in flight, and because their completions
// are the only signs of life where the device has no retry limit.
constexpr std::size_t kLoneStripeBytes = 4 * 1024 * 1024;
constexpr std::size_t kCautiousStripeBytes = 1024 * 1024;
constexpr std::size_t kLeastSharedStripeBytes = 128 * 1024;
constexpr std::size_t kMostSharedStripeBytes = 512 * 1024;
// A rail that shares the work takes more only as it finishes, so each gets what it really carries.
constexpr std::size_t kSharedBytesInFlight = 2 * 1024 * 1024;
// After a redo, so many stripes are small and fenced. That is more than can be in flight to be redone.
constexpr std::uint32_t kCautiousStripesAfterRedo = 256;

std::span<std::byte> local_bytes(const Stripe& stripe) {
    return {stripe.transfer->local + stripe.offset, stripe.bytes};
}

// The rail that would finish the stripe first, going by its speed and by what it has to carry.
Rail* least_loaded(Rail& primary, std::span<Rail* const> secondaries, std::size_t stripe_bytes) {
    Rail* best = nullptr;
    double best_time = 0;
    const auto consider = [&](Rail& rail) {
        const std::size_t load = rail.bytes_in_flight();
        if (!rail.has_room_for_stripe() || load >= kSharedBytesInFlight) return;
        const double time = static_cast<double>(load + stripe_bytes) / rail.traits().megabits_per_second;
        if (best != nullptr && time >= best_time) return;
        best = &rail;
        best_time = time;
    };
    consider(primary);
    for (Rail* rail : secondaries) consider(*rail);
    return best;
}

// The message that tells the peer of a put goes on the primary connection, and must not overtake the bytes.
void add_write(Rail& rail, WrBatch& batch, const Stripe& stripe, const LocalSpan& local,
               const RemoteAddress& remote) {
    if (rail.traits().is_primary && rail.traits().capabilities.acknowledges_writes)
        return batch.write(local, remote, rail.track(stripe));
    batch.write(local, remote);
    rail.add_fence_read(batch, rail.track(stripe));
}

}  // namespace

bool TransferQueue::has_waiting_atomic() const {
    for (const Transfer* transfer = waiting_.front(); transfer != nullptr; transfer = transfer->next) {
        if (transfer->is_atomic()) return true;
    }
    return false;
}

void TransferQueue::enqueue(Transfer& transfer) {
    transfer.queued = true;
    waiting_.push_back(&transfer);
}

void TransferQueue::post(Rail& primary, std::span<Rail* const> secondaries, bool expects_rails) {
    WrBatch primary_batch(primary.sends());
    while (has_waiting()) {
        if (!wants_several_rails() || (secondaries.empty() && !expects_rails)) {
            if (!primary.has_room_for_stripe()) break;
            const bool is_cautious = cautious_stripes_ > 0 || !primary.traits().capabilities.has_retry_limit;
            post_stripe(primary, primary_batch, is_cautious ? kCautiousStripeBytes : kLoneStripeBytes);
            continue;
        }
        const std::size_t share =
            std::clamp(round_up(waiting_.front()->length / (secondaries.size() + 1), 4096),
                       kLeastSharedStripeBytes, kMostSharedStripeBytes);
        Rail* rail = least_loaded(primary, secondaries, share);
        if (rail == nullptr) break;
        primary_batch.ring_doorbell();
        WrBatch batch(rail->sends());
        post_stripe(*rail, batch, share);
        batch.ring_doorbell();
    }
    primary_batch.ring_doorbell();
}

void TransferQueue::post_stripe(Rail& rail, WrBatch& batch, std::size_t most_bytes) {
    Transfer& transfer = *waiting_.front();
    const Rail::Traits& traits = rail.traits();
    const std::size_t offset = transfer.bytes_posted;
    const auto bytes = static_cast<std::uint32_t>(
        std::min<std::size_t>({transfer.length - offset, most_bytes, traits.max_message_bytes}));
    const Stripe stripe{&transfer, offset, bytes};
    const LocalSpan local =
        transfer.local_keys == nullptr
            ? rail.sink()
            : LocalSpan{transfer.local + offset, bytes, transfer.local_keys->local[traits.local_device]};
    const RemoteAddress remote{transfer.remote + offset, transfer.remote_keys[traits.remote_device]};
    switch (transfer.kind) {
        case TransferKind::kPut:
            add_write(rail, batch, stripe, local, remote);
            break;
        case TransferKind::kGet:
            add_read(rail, batch, stripe, local, remote);
            break;
        case TransferKind::kFetchAdd:
            batch.fetch_add(local, remote, transfer.operand, rail.track(stripe));
            break;
        case TransferKind::kCompareSwap:
            batch.compare_swap(local, remote, transfer.expected, transfer.operand, rail.track(stripe));
            break;
    }
    if (cautious_stripes_ > 0) --cautious_stripes_;
    ++stripes_in_flight_;
    ++transfer.stripes_in_flight;
    transfer.bytes_posted += bytes;
    if (transfer.bytes_posted == transfer.length) waiting_.pop_front()->queued = false;
}

void TransferQueue::add_read(Rail& rail, WrBatch& batch, Stripe stripe, const LocalSpan& local,
                             const RemoteAddress& remote) {
    if (rail.traits().capabilities.read_may_end_short && stripe.bytes > kLeastMtuBytes) {
        // A second read into the same bytes would mark them again before the first has been looked at.
        const std::byte* const end = std::to_address(local_bytes(stripe).end());
        if (cautious_stripes_ > 0 || !can_mark_read(stripe.bytes) || end == marked_end_) {
            batch.read(local, remote);
            return rail.add_fence_write(batch, rail.track(stripe));
        }
        mark_read(local_bytes(stripe));
        marked_end_ = end;
        stripe.is_marked = true;
    }
    batch.read(local, remote, rail.track(stripe));
}

bool TransferQueue::on_completed(const Stripe& stripe) {
    if (stripe.is_marked && std::to_address(local_bytes(stripe).end()) == marked_end_) marked_end_ = nullptr;
    Transfer& transfer = *stripe.transfer;
    --stripes_in_flight_;
    --transfer.stripes_in_flight;
    if (stripe.is_marked && is_still_marked(local_bytes(stripe))) {
        redo(stripe);
        return false;
    }
    if (transfer.stripes_in_flight == 0 && !transfer.queued) finished_.push(transfer);
    return true;
}

bool TransferQueue::requeue(Rail& rail) {
    while (const std::optional<Stripe> stripe = rail.take_newest_stripe()) {
        --stripes_in_flight_;
        --stripe->transfer->stripes_in_flight;
        stripe->transfer->is_atomic() ? atomics_in_doubt_.push_front(stripe->transfer) : redo(*stripe);
    }
    return atomics_in_doubt_.empty();
}

void TransferQueue::redo(const Stripe& stripe) {
    Transfer& transfer = *stripe.transfer;
    cautious_stripes_ = kCautiousStripesAfterRedo;
    marked_end_ = nullptr;
    transfer.bytes_posted = std::min(transfer.bytes_posted, stripe.offset);
    if (!std::exchange(transfer.queued, true)) waiting_.push_front(&transfer);
}

void TransferQueue::fail_all() {
    waiting_.prepend(atomics_in_doubt_);
    while (has_waiting()) {
        waiting_.front()->failed = true;
        finished_.push(*waiting_.pop_front());
    }
}

}  // namespace btl_rdma
