#pragma once

#include <cstddef>
#include <span>

#include "btl_rdma/transport/flow/deferred_queue.hpp"
#include "btl_rdma/transport/rma/rail.hpp"
#include "btl_rdma/transport/rma/rail_devices.hpp"

namespace btl_rdma {

// The puts, gets and device atomics to one peer. It cuts them into stripes and spreads those over the rails.
class TransferQueue {
  public:
    explicit TransferQueue(DeferredQueue<Transfer>& finished) : finished_(finished) {}

    [[nodiscard]] bool has_waiting() const { return !waiting_.empty(); }
    [[nodiscard]] bool wants_several_rails() const {
        return has_waiting() && first().length >= kStripingBytes && !first().is_for_gpu;
    }
    [[nodiscard]] const Transfer& first() const { return *waiting_.front(); }
    [[nodiscard]] bool has_waiting_atomic() const;
    [[nodiscard]] bool has_stripes_in_flight() const { return stripes_in_flight_ != 0; }
    // Whether the last `post` stopped at an atomic, for want of a rail to the device that does the peer's.
    [[nodiscard]] bool lacks_rail_for_atomic() const { return lacks_rail_for_atomic_; }

    void enqueue(Transfer& transfer);
    // Posts as much as the rails have room for. With `expects_rails`, large transfers are cut small even
    // while `secondaries` is empty, which leaves work for the rails that are still connecting. True if
    // it has stopped at a transfer for a GPU, whose rails the caller chooses.
    bool post(Rail& primary, std::span<Rail* const> secondaries, bool expects_rails);
    // Posts that transfer on those rails alone. False if some of it has to wait.
    bool post_first_on(std::span<Rail* const> rails);
    // Hands back a put or get for which no rail has keys at both ends, to be served by copying; or null.
    Transfer* take_keyless() { return keyless_.empty() ? nullptr : keyless_.pop_front(); }
    // False if the stripe has to be redone after all.
    bool on_completed(const Stripe& stripe);
    // Queues again what a stopped rail had in flight. An atomic may have happened and is never posted twice:
    // the result is then false, and the atomic waits for `fail_all`.
    bool requeue(Rail& rail);
    // No rail may have stripes in flight.
    void fail_all();

  private:
    bool post_on_best_rail(Rail* primary, std::span<Rail* const> others);
    void post_stripe(Rail& rail, WrBatch& batch, std::size_t most_bytes);
    void add_read(Rail& rail, WrBatch& batch, Stripe stripe, const LocalSpan& local,
                  const RemoteAddress& remote);
    void redo(const Stripe& stripe);

    DeferredQueue<Transfer>& finished_;
    Fifo<Transfer> waiting_;
    Fifo<Transfer> keyless_;
    Fifo<Transfer> atomics_in_doubt_;
    bool lacks_rail_for_atomic_ = false;
    std::uint32_t stripes_in_flight_ = 0;
    std::uint32_t cautious_stripes_ = 0;
    const std::byte* marked_end_ = nullptr;  // of the latest marked read, while it is in flight
};

}  // namespace btl_rdma
