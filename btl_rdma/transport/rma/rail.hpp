#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>

#include "btl_rdma/transport/rma/transfer.hpp"
#include "btl_rdma/verbs/capabilities.hpp"
#include "btl_rdma/verbs/send_queue.hpp"

namespace btl_rdma {

// The part of a transfer that one work request carries.
struct Stripe {
    Transfer* transfer = nullptr;
    std::size_t offset = 0;
    std::uint32_t bytes = 0;
    bool is_marked = false;   // as read_mark.hpp describes
    bool is_bounced = false;  // an atomic whose result lands in the rail's own word
};

// A queue pair as transfers see it: its send queue, what its ports can do, and the stripes in flight on it.
class Rail {
  public:
    struct Traits {
        Capabilities capabilities;
        bool is_primary = true;
        std::uint8_t local_device = 0;  // which of a registration's keys apply, at each end
        std::uint8_t remote_device = 0;
        std::uint32_t megabits_per_second = 1;
        std::uint32_t max_message_bytes = UINT32_MAX;
        std::uint32_t max_posted_reads = 1;
    };
    // Pinned words for the 8-byte reads and writes that only show that the requests before them have ended.
    struct FenceWords {
        LocalSpan sink;    // also takes the results of atomics that nobody wants
        LocalSpan source;  // holds a value other than 0
        RemoteAddress remote;
        LocalSpan atomic_result;
    };

    Rail(const QpWithCaps& queue_pair, std::uint32_t depth, std::uint64_t id)
        : sends_(queue_pair, depth, id) {}
    // Call this once the handshake has settled these, and before anything is posted.
    void start(const Traits& traits, const FenceWords& words) {
        traits_ = traits;
        words_ = words;
        if (traits.capabilities.copies_only_signaled_requests) sends_.signal_from(kLeastPageBytes);
    }

    SendQueue& sends() { return sends_; }
    [[nodiscard]] const SendQueue& sends() const { return sends_; }
    [[nodiscard]] const Traits& traits() const { return traits_; }
    [[nodiscard]] const LocalSpan& sink() const { return words_.sink; }
    [[nodiscard]] const LocalSpan& atomic_result() const { return words_.atomic_result; }

    [[nodiscard]] bool has_room_for_stripe() const;
    [[nodiscard]] std::uint32_t stripes_in_flight() const { return stripe_count_; }
    [[nodiscard]] std::size_t bytes_in_flight() const { return stripe_bytes_; }
    [[nodiscard]] bool has_atomic_in_flight() const;
    [[nodiscard]] bool has_keepalive_in_flight() const { return keepalive_slot_.has_value(); }

    // Pass the result to the next request that is added, whose completion then finishes the stripe.
    SendQueue::Signal track(const Stripe& stripe);
    // A read completes only after the writes before it have been placed.
    void add_fence_read(WrBatch& batch, SendQueue::Signal signal) const {
        batch.read(words_.sink, words_.remote, signal);
    }
    // A write fails if a request before it has. It also tells the peer that this end has sent something.
    void add_fence_write(WrBatch& batch, SendQueue::Signal signal) const {
        batch.write(words_.source, words_.remote, signal);
    }
    // Posts a read that the peer's adapter answers, whatever its process is doing. One at a time.
    void post_keepalive();

    // Takes a successful completion, and calls `on_stripe` for each stripe that has finished, oldest first.
    // True if a stripe or the keepalive has, which is a sign of life.
    template <class OnStripe>
    bool on_completion(std::uint64_t id, const OnStripe& on_stripe) {
        bool is_alive = false;
        sends_.note_completed(id);
        while (const std::optional<std::uint32_t> slot = sends_.take_completed()) {
            is_alive = is_alive || slot == keepalive_slot_;
            if (const Stripe stripe = forget(*slot); stripe.transfer != nullptr) {
                is_alive = true;
                if (stripe.is_bounced)
                    std::memcpy(stripe.transfer->local, atomic_result().address, stripe.bytes);
                on_stripe(stripe);
            }
        }
        return is_alive;
    }
    // Takes back the newest stripe, once the queue pair has stopped.
    std::optional<Stripe> take_newest_stripe();

  private:
    static constexpr std::uint32_t kLeastPageBytes = 4096;

    // Returns a stripe without a transfer if the signal slot held none.
    Stripe forget(std::uint32_t slot);

    SendQueue sends_;
    Traits traits_;
    FenceWords words_;
    std::uint32_t stripe_count_ = 0;
    std::size_t stripe_bytes_ = 0;
    std::optional<std::uint32_t> keepalive_slot_;
    // By signal slot. It is made on first use, since most peers get no transfers.
    std::unique_ptr<std::array<Stripe, SendQueue::kSignalSlots>> stripes_;
};

}  // namespace btl_rdma
