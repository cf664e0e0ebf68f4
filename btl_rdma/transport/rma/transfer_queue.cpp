#include "btl_rdma/transport/rma/transfer_queue.hpp"

#include <algorithm>
#include <array>
#include <cmath>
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

bool has_local_key(const Rail& rail, const Transfer& transfer) {
    return transfer.local_keys == nullptr || transfer.local_keys->local[rail.traits().local_device] != kNoKey;
}

bool has_keys(const Rail& rail, const Transfer& transfer) {
    return transfer.remote_keys[rail.traits().remote_device] != kNoKey &&
           (has_local_key(rail, transfer) || transfer.is_atomic());
}

// A rail has one word for the result of an atomic that cannot land in its own buffer.
bool has_room(const Rail& rail, const Transfer& transfer) {
    return rail.has_room_for_stripe() && (has_local_key(rail, transfer) || rail.stripes_in_flight() == 0);
}

// The rails that share one transfer. Each has stripes, and bytes in flight, in proportion to its speed, so a
// stripe takes about as long on any of them.
class Sharing {
  public:
    Sharing(Rail* primary, std::span<Rail* const> others, const Transfer& transfer) : transfer_(transfer) {
        if (primary != nullptr) add(*primary);
        for (Rail* rail : others) add(*rail);
    }

    [[nodiscard]] bool empty() const { return count_ == 0; }

    // The rail that will be the first to run dry, or null if all are full.
    [[nodiscard]] Rail* least_loaded() const {
        Rail* best = nullptr;
        const auto rank = [this](const Rail& rail) {
            return std::pair(rail.bytes_in_flight() / weight_of(rail), -weight_of(rail));
        };
        for (Rail* rail : std::span(rails_).first(count_)) {
            const bool is_open = weight_of(*rail) > 0 && has_room(*rail, transfer_) &&
                                 rank(*rail).first < kSharedBytesInFlight;
            if (is_open && (best == nullptr || rank(*rail) < rank(*best))) best = rail;
        }
        return best;
    }

    // The transfer is cut into rounds of equal length, in each of which every rail gets one stripe.
    [[nodiscard]] std::size_t stripe_bytes_for(const Rail& chosen) const {
        double total_weight = 0;
        for (const Rail* rail : std::span(rails_).first(count_)) total_weight += weight_of(*rail);
        const double for_fastest = static_cast<double>(transfer_.length) / total_weight;
        const double in_a_round = for_fastest / std::ceil(for_fastest / kMostSharedStripeBytes);
        return round_up(static_cast<std::size_t>(std::max<double>(in_a_round, kLeastSharedStripeBytes) *
                                                 weight_of(chosen)),
                        4096);
    }

  private:
    void add(Rail& rail) {
        if (!has_keys(rail, transfer_) || count_ == rails_.size()) return;
        rails_[count_++] = &rail;
        fastest_ = std::max(fastest_, rail.traits().megabits_per_second);
    }
    // 1 for the fastest rail, and 0 for one that is only a fallback.
    [[nodiscard]] double weight_of(const Rail& rail) const {
        const std::uint32_t speed = rail.traits().megabits_per_second;
        return is_much_slower(speed, fastest_) ? 0 : static_cast<double>(speed) / fastest_;
    }

    const Transfer& transfer_;
    std::array<Rail*, kMaxPorts + 1> rails_{};
    std::size_t count_ = 0;
    std::uint32_t fastest_ = 1;
};

// A completion shows only that the peer's adapter has the bytes. A read of the GPU's memory cannot pass the
// writes before it on the PCI bus, so its answer shows that the GPU has them too.
void add_write_for_gpu(Rail& rail, WrBatch& batch, const Stripe& stripe, const LocalSpan& local,
                       const RemoteAddress& remote) {
    batch.write_in_place(local, remote, SendQueue::Signal::kWhenDue);
    if (!stripe.transfer->window.is_on_gpu()) return rail.add_fence_read(batch, rail.track(stripe));
    batch.read({rail.sink().address, 1, rail.sink().lkey}, {remote.address + local.length - 1, remote.rkey},
               rail.track(stripe));
}

// The message that tells the peer of a put goes on the primary connection, and must not overtake the bytes.
void add_write(Rail& rail, WrBatch& batch, const Stripe& stripe, const LocalSpan& local,
               const RemoteAddress& remote) {
    if (stripe.transfer->is_for_gpu) [[unlikely]] {
        return add_write_for_gpu(rail, batch, stripe, local, remote);
    }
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

bool TransferQueue::post(Rail& primary, std::span<Rail* const> secondaries, bool expects_rails) {
    lacks_rail_for_atomic_ = false;
    WrBatch batch(primary.sends());
    while (has_waiting()) {
        const Transfer& transfer = *waiting_.front();
        if (transfer.is_for_gpu) [[unlikely]] {
            batch.ring_doorbell();
            return true;
        }
        const bool is_shared = transfer.length >= kStripingBytes && (!secondaries.empty() || expects_rails);
        if (is_shared || !has_keys(primary, transfer)) {
            batch.ring_doorbell();
            if (!post_on_best_rail(&primary, secondaries)) break;
        } else {
            if (!has_room(primary, transfer)) break;
            const bool is_cautious = cautious_stripes_ > 0 || !primary.traits().capabilities.has_retry_limit;
            post_stripe(primary, batch, is_cautious ? kCautiousStripeBytes : kLoneStripeBytes);
        }
    }
    batch.ring_doorbell();
    return false;
}

bool TransferQueue::post_first_on(std::span<Rail* const> rails) {
    for (const Transfer* transfer = waiting_.front(); transfer == waiting_.front();) {
        if (!post_on_best_rail(nullptr, rails)) return false;
    }
    return true;
}

// False if the first transfer has to wait.
bool TransferQueue::post_on_best_rail(Rail* primary, std::span<Rail* const> others) {
    Transfer& transfer = *waiting_.front();
    const Sharing sharing(primary, others, transfer);
    if (sharing.empty()) {
        lacks_rail_for_atomic_ = transfer.is_atomic();
        // Stripes on a rail that has just failed must be stopped first.
        if (transfer.is_atomic() || transfer.stripes_in_flight > 0) return false;
        transfer.queued = false;
        transfer.bytes_posted = 0;
        keyless_.push_back(waiting_.pop_front());
        return true;
    }
    Rail* const rail = sharing.least_loaded();
    if (rail == nullptr) return false;
    WrBatch batch(rail->sends());
    post_stripe(*rail, batch, sharing.stripe_bytes_for(*rail));
    batch.ring_doorbell();
    return true;
}

void TransferQueue::post_stripe(Rail& rail, WrBatch& batch, std::size_t most_bytes) {
    Transfer& transfer = *waiting_.front();
    const Rail::Traits& traits = rail.traits();
    const std::size_t offset = transfer.bytes_posted;
    const auto bytes = static_cast<std::uint32_t>(
        std::min<std::size_t>({transfer.length - offset, most_bytes, traits.max_message_bytes}));
    const Stripe stripe{&transfer, offset, bytes, false, !has_local_key(rail, transfer)};
    const LocalSpan local = transfer.local_keys == nullptr ? rail.sink()
                            : stripe.is_bounced            ? rail.atomic_result()
                                                           : LocalSpan{transfer.local + offset, bytes,
                                                            transfer.local_keys->local[traits.local_device]};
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
        if (cautious_stripes_ > 0 || !can_mark_read(stripe.bytes) || end == marked_end_ ||
            stripe.transfer->is_local_on_gpu()) {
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
