// The members of Endpoint that the service thread calls, as connections come and go.
#include <utility>

#include "btl_rdma/transport/endpoint/endpoint.hpp"

namespace btl_rdma {

void Endpoint::attach(const ServiceGuard& /*proof*/, RcConnection& connection) {
    deferred_.begin_handshake();
    connections_.add(connection);
    if (!connection.is_primary()) return;
    peer_.has_connected = true;
    publish_devices();
    statistics_.add(sender_.counters(), connection.port().index);
}

void Endpoint::start(const ServiceGuard& proof, RcConnection& connection, const ConnectionTerms& terms) {
    connection.start(proof, terms);
    failure_.suspicion = Suspicion::kNone;  // the peer is alive
    connections_.note_started(connection);
    if (gpu_rails_) gpu_rails_->note_started(connection.port().index, connection.ends().remote_port);
    publish_devices();
    if (has_other_routes()) schedule_reconcile();
    statistics_.count_connection(connection.port().index, connection.ends().connector);
    if (!std::exchange(has_ever_connected_, true) && role_ == Role::kActive) ++statistics_.totals().peers;
    deferred_.end_handshake();
    deferred_.set_due(true);
    note_use();
    if (connection.is_primary()) {
        sender_.attach(connection.sends(), connection.device_index(), connection.capabilities(),
                       connection.credit_slot());
        // A farewell that has overtaken the end of the handshake still holds.
        if (!state_.is_peer_closing()) peer_has_left_ = false;
        carry_out(state_.on_started(connection.ends().epoch));
        if (connection.fault()) apply(Event::kFault);
    }
    check_posts(connection);
    post_pending();
}

void Endpoint::requeue(const ServiceGuard& /*proof*/, RcConnection& connection) {
    const bool had_stripes = connection.rail().stripes_in_flight() > 0;
    if (connection.is_primary()) sender_.requeue();
    if (!transfers_.requeue(connection.rail())) {
        fail_permanently("the connection over " + connection.port().name() + " broke (" +
                             connection.fault().describe() +
                             ") with an atomic operation in flight, which may or may not have happened. "
                             "With btl_rdma_atomics=emulated, atomics survive faults",
                         connection.fault().blames_local_port() ? Suspicion::kNone : Suspicion::kPeerDied);
    }
    if (connection.is_primary()) return;
    RcConnection& primary = *connections_.primary();
    if (had_stripes) {
        // They must not be redone while the peer's end can still land them. Only a new epoch proves it
        // cannot.
        on_fault(primary, {Fault::Kind::kOtherRail});
    } else if (connection.is_started() && connection.fault().blames_link() && primary.is_up()) {
        // Nothing is to be redone, so the other rails have taken over already.
        ++statistics_.totals().recoveries;
    }
}

bool Endpoint::note_loss(const ServiceGuard& /*proof*/, const RcConnection& connection) {
    if (!connection.is_started() || state_.expects_disconnect()) return false;
    connections_.note_missed(connection);
    faults_.note_loss(connection.fault(), connection.ends(), connection.is_primary(),
                      tx().acknowledged() + rx().received() + rdma_completions_);
    return true;
}

void Endpoint::detach(const ServiceGuard& /*proof*/, RcConnection& connection) {
    connections_.remove(connection);
    if (!connection.is_primary()) return publish_devices();
    statistics_.retire(sender_.counters(), counters_);
    apply(Event::kStopped);
    if (has_undelivered_work()) apply(Event::kWorkQueued);
}

void Endpoint::await_resync(const ServiceGuard& /*proof*/, RcConnection& primary) {
    loan_.end(primary);
    reclaim_ = {};
    // The private data of the next handshake carries the count, so no acknowledgement is owed.
    rx().acknowledge();
}

bool Endpoint::explain_loss(const ServiceGuard& /*proof*/, const Port& port, const Fault& fault) {
    if (!state_.is(State::kRecovering) || faults_.port == nullptr || faults_.port->index != port.index ||
        !faults_.fault.is_vague())
        return false;
    faults_.fault = fault;
    return true;
}

Endpoint::PendingActions Endpoint::take_pending_actions(const ServiceGuard& /*proof*/) {
    is_reconcile_due_ = false;
    if (wants_connection() && !routes_) ask_for_routes();
    return {wants_connection() && routes_,
            state_.is(State::kFailing) ? std::optional(failure_) : std::nullopt};
}

void Endpoint::on_failure_reported(const ServiceGuard& /*proof*/) {
    deferred_.report_failure(*this);
    apply(Event::kFailureReported);
}

// Giving resources back.

bool Endpoint::is_idle() const {
    return is_in_use() && !has_queued_work() && !transfers_.has_stripes_in_flight() && emulated_.is_idle();
}

void Endpoint::ask_to_close(const ServiceGuard& /*proof*/) {
    apply(Event::kCloseWanted);
    post_pending();
}

// The buffers of a private receive queue come back only with the end of its connection.
void Endpoint::take_back_loan(const ServiceGuard& proof) {
    if (rx().loan() != RxWindow::Loan::kGranted) return;
    if (!connections_.primary()->has_private_rq()) {
        rx().revoke();
    } else if (is_idle()) {
        ask_to_close(proof);
    }
}

void Endpoint::ask_for_flush(const ServiceGuard& /*proof*/, std::uint8_t buffers) {
    sender_.tx().reclaim();
    if (is_in_use() && reclaim_.ask_for_flush(sender_.tx(), buffers)) post_pending();
}

}  // namespace btl_rdma
