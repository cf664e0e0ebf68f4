#include "btl_rdma/transport/worker/receiver.hpp"

namespace btl_rdma {

void Receiver::retry_stalled(const Locked& /*proof*/) {
    Fifo<EndpointHandle> due;
    deferred_.stalled().move_all_to(due);
    while (!due.empty()) Endpoint::of(*due.pop_front()).retry();
}

bool Receiver::offer_deferred_receives(const ServiceGuard& /*proof*/, Assistant& assistant) {
    const bool is_any_taken = deferred_receives_.offer([&](const DeferredReceives::Entry& entry) {
        return assistant.on_message(entry.endpoint->peer(), entry.tag, entry.bytes);
    });
    if (!deferred_receives_.is_full()) resume_peers();
    return is_any_taken;
}

void Receiver::resume_peers() {
    for (Endpoint* endpoint : paused_) endpoint->resume_peer();
    paused_.clear();
}

void Receiver::drain_without_callbacks(const ServiceGuard& proof) {
    const auto defer = [this](Endpoint& endpoint, std::uint8_t tag, auto bytes) {
        deferred_receives_.add(endpoint, tag, bytes);
        deferred_.set_due(true);
        if (deferred_receives_.is_full() && endpoint.pause_peer()) paused_.push_back(&endpoint);
    };
    poll_rings(proof, rings_.begin(), defer, kMaxFragsInFlight);
    devices_.poll_all([&](SharedCq& cq) { poll_cq(proof, cq, defer, cq.entries); });
    // Frags in a ring may have been waiting for one that came by a receive buffer.
    poll_rings(proof, rings_.begin(), defer, kMaxFragsInFlight);
    retry_stalled(proof);
}

}  // namespace btl_rdma
