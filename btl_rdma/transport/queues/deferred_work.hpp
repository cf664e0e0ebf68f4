#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/transport/flow/deferred_queue.hpp"
#include "btl_rdma/transport/flow/message.hpp"
#include "btl_rdma/transport/queues/endpoint_handle.hpp"
#include "btl_rdma/transport/rma/transfer.hpp"

namespace btl_rdma {

// What endpoints leave for `progress` to do besides polling. That is how they report without calling upwards.
class DeferredWork {
  public:
    [[nodiscard]] bool is_due() const { return is_due_; }
    // The same without the lock, so it may be out of date.
    bool seems_due() { return std::atomic_ref(is_due_).load(std::memory_order_relaxed); }
    void set_due(bool is_due) { std::atomic_ref(is_due_).store(is_due, std::memory_order_relaxed); }

    // Operations that have finished, for the user to get back.
    DeferredQueue<Outgoing>& sent() { return sent_; }
    DeferredQueue<Transfer>& transferred() { return transferred_; }
    // Endpoints that wait for credits or queue entries. Those come unannounced, so waiting means being
    // polled.
    DeferredQueue<EndpointHandle>& stalled() { return stalled_; }

    // The peer's modex entry is needed. Fetching it may block, so `progress` does that outside the lock.
    void ask_for_modex(EndpointHandle& endpoint) { add(awaiting_modex_, endpoint); }
    [[nodiscard]] bool has_modex_requests() const { return !awaiting_modex_.empty(); }
    std::vector<EndpointHandle*> take_modex_requests() { return std::exchange(awaiting_modex_, {}); }

    // The user must hear that the peer has been given up.
    void report_failure(EndpointHandle& endpoint) { add(newly_failed_, endpoint); }
    std::vector<EndpointHandle*> take_failures() { return std::exchange(newly_failed_, {}); }
    [[nodiscard]] bool has_failures() const { return !newly_failed_.empty(); }

    // A rank that is bound to a core shares it with the service thread, each of whose steps would wait for a
    // time slice. So an idle `progress` yields during a handshake, unless that drags on.
    void begin_handshake() {
        handshake_due_ = Clock::now() + std::chrono::milliseconds(100);
        set_due(true);
    }
    void end_handshake() { handshake_due_.reset(); }
    bool is_in_handshake() {
        if (handshake_due_ && Clock::now() > *handshake_due_) end_handshake();
        return handshake_due_.has_value();
    }

    // A logical clock that advances with all traffic off the inlined paths. Endpoints stamp their use with
    // it.
    [[nodiscard]] std::uint64_t activity() const { return activity_; }
    std::uint64_t note_activity() { return ++activity_; }

  private:
    void add(std::vector<EndpointHandle*>& list, EndpointHandle& endpoint) {
        list.push_back(&endpoint);
        set_due(true);
    }

    bool is_due_ = false;
    DeferredQueue<Outgoing> sent_{is_due_};
    DeferredQueue<Transfer> transferred_{is_due_};
    DeferredQueue<EndpointHandle> stalled_{is_due_};
    std::vector<EndpointHandle*> awaiting_modex_;
    std::vector<EndpointHandle*> newly_failed_;
    std::optional<Clock::time_point> handshake_due_;
    std::uint64_t activity_ = 0;
};

}  // namespace btl_rdma
