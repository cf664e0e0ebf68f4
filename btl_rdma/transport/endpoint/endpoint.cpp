#include "btl_rdma/transport/endpoint/endpoint.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace btl_rdma {

using Loan = RxWindow::Loan;

Endpoint::Endpoint(Peer& peer, Role role, SendPools& pools, RingTable& rings, WindowTable& windows,
                   DeferredWork& deferred, ReconcileQueue& reconcile, Statistics& statistics)
    : sender_(pools, deferred.sent(), statistics.totals()),
      peer_(peer),
      transfers_(deferred.transferred()),
      emulated_(windows, deferred.transferred()),
      loan_(rings, sender_.rx()),
      deferred_(deferred),
      reconcile_(reconcile),
      statistics_(statistics),
      role_(role) {
    statistics.add_peer(peer.name, counters_, sender_.counters());
}

void Endpoint::carry_out(EndpointState::Actions actions) {
    using enum EndpointState::Action;
    sender_.clear_fast_send_budget();
    if ((actions & kConnect) != 0 && wants_connection()) deferred_.begin_handshake();
    if ((actions & (kConnect | kDisconnect | kReportFailure)) != 0) schedule_reconcile();
    if ((actions & kFailWork) != 0) fail_work();
    if ((actions & kCountRecovery) != 0) ++statistics_.totals().recoveries;
    if ((actions & kCountClose) == 0) return;
    ++statistics_.totals().connections_closed;
    connections_.forget_missed();
    gpu_rails_.reset();
}

void Endpoint::schedule_reconcile() {
    if (!std::exchange(is_reconcile_due_, true)) reconcile_.push(*this);
}

void Endpoint::stall() {
    sender_.clear_fast_send_budget();
    if (!std::exchange(is_stalled_, true)) deferred_.stalled().push(*this);
}

void Endpoint::retry() {
    is_stalled_ = false;
    post_pending();
}

// Work from the user.

void Endpoint::note_new_work() {
    is_leaving_ = peer_has_left_ = false;
    note_use();
}

bool Endpoint::send_or_queue(const Message& message, Outgoing* waiter) {
    const bool is_first = !sender_.has_waiting();
    if (is_first && may_send_messages() && !sender_.has_resends() && !sender_.tx().is_paused()) {
        note_new_work();
        sender_.clear_fast_send_budget();
        sender_.tx().reclaim();
        WrBatch batch(connections_.primary()->sends());
        if (sender_.send_message(batch, message)) {
            batch.ring_doorbell();
            sender_.renew_fast_send_budget();
            check_posts(*connections_.primary());
            return true;
        }
    }
    if (waiter == nullptr) return false;
    *waiter = {message};
    sender_.enqueue(*waiter);
    if (is_first) {
        note_new_work();
        post_pending();
    }
    return false;
}

void Endpoint::submit(Transfer& transfer) {
    note_new_work();
    statistics_.count(transfer, counters_);
    const AtomicsDevice device = transfer.is_atomic() && routes_ ? routes_->atomics_device() : std::nullopt;
    // A device's atomics are atomic only against each other, so no rail to another device may have a key.
    for (std::size_t index = 0; device && index < kMaxDevices; ++index) {
        if (index != *device) transfer.remote_keys[index] = kNoKey;
    }
    const bool is_emulated = transfer.is_served() || (transfer.is_atomic() && !device);
    is_emulated ? emulated_.enqueue(transfer) : transfers_.enqueue(transfer);
    post_pending();
}

void Endpoint::leave() {
    is_leaving_ = true;
    post_pending();
}

bool Endpoint::has_left() const {
    if (connections_.size() != 0) return false;
    return role_ == Role::kPassive || state_.has_failed() ||
           !(state_.wants_connection() || has_undelivered_work());
}

bool Endpoint::has_queued_work() const {
    return sender_.has_waiting() || transfers_.has_waiting() || emulated_.has_requests();
}

bool Endpoint::has_undelivered_work() const {
    if (has_queued_work() || transfers_.has_stripes_in_flight()) return true;
    return !peer_has_left_ && (sender_.tx().has_unacknowledged_data() || !emulated_.is_idle());
}

void Endpoint::set_routes(PeerRoutes routes) {
    statistics_.locate_peer(peer_.name, routes.modex);
    routes_ = std::move(routes);
    publish_devices();
    if (wants_connection() || has_other_routes()) schedule_reconcile();
    if (transfers_.has_waiting()) post_pending();
}

void Endpoint::publish_devices() {
    const RcConnection* const primary = connections_.primary();
    std::vector<std::uint8_t> devices;
    if (primary != nullptr) devices.push_back(primary->device_index());
    for (const Route& route : routes_ ? std::span(routes_->routes) : std::span<Route>()) {
        const auto is_its = [&](const RcConnection* each) {
            return each->is_started() && each->is_on(route);
        };
        const bool is_expected = route.is_rail && !route.is_late && !connections_.misses(route);
        const bool is_the_primarys = primary != nullptr && primary->is_on(route) && route.bond_member == 0;
        if (!is_the_primarys && (is_expected || std::ranges::any_of(connections_.secondaries(), is_its)))
            devices.push_back(route.local_device);
    }
    if (!devices.empty()) peer_.devices.set(devices, routes_ ? 0 : kAllDevices);
}

void Endpoint::ask_for_routes() {
    if (!std::exchange(is_awaiting_modex_, true)) deferred_.ask_for_modex(*this);
}

bool Endpoint::confirm_request_for_routes() {
    is_awaiting_modex_ = state_.wants_connection() || has_undelivered_work() || is_in_use();
    return is_awaiting_modex_;
}

void Endpoint::on_connect_failed() {
    is_awaiting_modex_ = false;
    apply(Event::kConnectFailed);
}

void Endpoint::fail_permanently(std::string reason, Suspicion suspicion) {
    if (!state_.has_failed()) failure_ = {std::move(reason), suspicion};
    apply(Event::kFatalError);
}

void Endpoint::fail_work() {
    // The buffers stay the device's until the connections have stopped.
    if (connections_.primary() != nullptr) return;
    sender_.fail_all();
    transfers_.fail_all();
    emulated_.fail_all();
}

// Posting.

bool Endpoint::may_send_messages() const {
    return state_.is(State::kOpen) && connections_.primary()->can_send() &&
           !sender_.rx().backpressure().must_pause_first();
}

void Endpoint::post_pending() {
    sender_.clear_fast_send_budget();
    if (!state_.may_post()) {
        if (state_.is(State::kFailed) || has_queued_work() ||
            (state_.is(State::kIdle) && has_undelivered_work()))
            apply(Event::kWorkQueued);
        return;
    }
    RcConnection& primary = *connections_.primary();
    if (!primary.is_up()) return;
    if (!primary.can_send()) return stall();

    sender_.tx().reclaim();
    WrBatch batch(primary.sends());
    if (sender_.has_resends() && sender_.resend(batch) > 0) deferred_.note_activity();
    if (!sender_.has_resends()) send_frags(batch);
    if (must_acknowledge() && primary.sends().free_entries() > 0)
        primary.add_acknowledgement(batch, rx().acknowledge());
    batch.ring_doorbell();
    if (transfers_.has_waiting() && routes_ && state_.is(State::kOpen)) post_transfers(*routes_);
    check_posts(primary);
    if (state_.may_post() && primary.can_send()) after_posting();
}

void Endpoint::send_frags(WrBatch& batch) {
    Backpressure& backpressure = rx().backpressure();
    if (backpressure.has_news() && !state_.expects_disconnect()) {
        const FragKind kind = backpressure.is_wanted() ? FragKind::kPause : FragKind::kResume;
        if (sender_.send_copy(batch, kind, FragClass::kUrgent)) backpressure.note_told(sender_.tx().sent());
        if (backpressure.must_pause_first()) return;
    }
    if (emulated_.has_replies()) {
        emulated_.send_replies([&](std::size_t body_bytes, const auto& fill) {
            return sender_.send_frag(batch, FragKind::kWindowReply, FragClass::kData, body_bytes, fill);
        });
    }
    if (state_.expects_disconnect()) return;
    // A flush wakes the peer, which must then find any revoke.
    if (rx().has_loan_news()) send_loan_news(batch);
    if (reclaim_.are_due()) reclaim_.send(sender_, batch);
    if (state_.is(State::kOpen)) {
        if (emulated_.has_requests()) {
            emulated_.send_requests([&](const Message& body) {
                return sender_.send_copy(batch, FragKind::kWindowRequest, FragClass::kUrgent, body);
            });
            if (emulated_.refusal() != Refusal::kNone) return fail_permanently(describe(emulated_.refusal()));
        }
        sender_.send_waiting(batch);
    }
    if (is_leaving_ || state_.is_closing()) send_closing(batch);
}

void Endpoint::send_loan_news(WrBatch& batch) {
    const Grant grant = loan_.grant(*connections_.primary());
    const bool is_sent =
        rx().loan() == Loan::kToGrant
            ? sender_.send_copy(batch, FragKind::kGrant, FragClass::kControl, {bytes_of(grant), {}})
            : sender_.send_copy(batch, FragKind::kRevoke, FragClass::kControl);
    if (is_sent) rx().on_loan_news_sent();
}

void Endpoint::send_closing(WrBatch& batch) {
    const auto say = [&](FragKind kind, Event then) {
        if (sender_.send_copy(batch, kind, FragClass::kUrgent)) apply(then);
    };
    if (transfers_.has_stripes_in_flight() || emulated_.has_replies()) return;
    if (is_leaving_ && !has_queued_work() && emulated_.is_idle()) {
        say(FragKind::kFarewell, Event::kClosingSent);
    } else if (state_.is(State::kDraining)) {
        say(FragKind::kClosing, Event::kClosingSent);
    } else if (state_.is(State::kRequestingClose)) {
        say(FragKind::kCloseRequest, Event::kCloseRequestSent);
    }
}

void Endpoint::post_transfers(const PeerRoutes& routes) {
    RcConnection& primary = *connections_.primary();
    const bool has_several_rails = routes.has_several_rails();
    if (has_several_rails && transfers_.wants_several_rails() && connections_.ask_for_rails())
        schedule_reconcile();
    if (routes.atomics_device() && primary.port().device->limits.atomic_cap == IBV_ATOMIC_NONE &&
        transfers_.has_waiting_atomic()) {
        return fail_permanently("the peer's device does atomics but " + primary.port().name() +
                                " does not. Set btl_rdma_atomics=emulated");
    }
    std::array<Rail*, kMaxPorts> room;
    const bool lacked_rail = transfers_.lacks_rail_for_atomic();
    if (transfers_.post(primary.rail(), connections_.usable_secondaries(room), has_several_rails))
        [[unlikely]] {
        post_gpu_transfers(routes);
    }
    if (transfers_.lacks_rail_for_atomic() && !lacked_rail) schedule_reconcile();
    while (Transfer* keyless = transfers_.take_keyless()) emulated_.enqueue(*keyless);
    for (RcConnection* secondary : connections_.secondaries()) check_posts(*secondary);
}

bool Endpoint::must_acknowledge() const {
    const RxWindow& rx = sender_.rx();
    return rx.must_acknowledge() &&
           (!rx.backpressure().withholds_credit(sender_.tx().acknowledged()) || state_.is_peer_closing());
}

void Endpoint::after_posting() {
    if (state_.awaits_closing_ack() && sender_.tx().in_flight() == 0) apply(Event::kClosingAcknowledged);
    const bool wants_to_send = state_.is(State::kOpen) && has_queued_work();
    const bool was_waiting = std::exchange(is_waiting_for_credits_, wants_to_send && sender_.has_waiting());
    if (is_waiting_for_credits_ && !was_waiting) ++statistics_.totals().credit_stalls;
    if (wants_to_send || needs_service()) stall();
    if (may_send_messages() && !is_leaving_) sender_.renew_fast_send_budget();
}

bool Endpoint::needs_service() const {
    const RxWindow& rx = sender_.rx();
    if (rx.must_acknowledge() || sender_.has_resends() || emulated_.has_replies()) return true;
    if (state_.expects_disconnect()) return state_.awaits_closing_ack();
    return reclaim_.are_due() || rx.has_loan_news() || rx.backpressure().has_news() || is_leaving_ ||
           state_.is(State::kRequestingClose) || state_.is(State::kDraining);
}

void Endpoint::on_refused_post(RcConnection& connection) {
    on_fault(connection, {Fault::Kind::kRefusedPost, connection.sends().post_errno()});
}

// What the Receiver has found.

bool Endpoint::on_control(FragKind kind, std::uint8_t tag, Bytes body) {
    stall();  // any answer must wait until this frag has been consumed
    switch (kind) {
        case FragKind::kWindowRequest:
            return emulated_.on_request(static_cast<WindowOperation>(tag), body);
        case FragKind::kWindowReply:
            if (!emulated_.on_reply(static_cast<Refusal>(tag), body)) return false;
            if (emulated_.refusal() != Refusal::kNone) fail_permanently(describe(emulated_.refusal()));
            return true;
        case FragKind::kPause:
        case FragKind::kResume:
            sender_.tx().set_paused(kind == FragKind::kPause);
            return true;
        case FragKind::kFlush:
            reclaim_.pad(tag);
            return true;
        case FragKind::kWantKeys:
            if (tag >= kMaxDevices) return false;
            peer_.devices.note_asked(tag);
            publish_devices();
            return true;
        case FragKind::kGrant:
            return sender_.tx().accept(read_as<Grant>(body.data()));
        case FragKind::kRevoke:
            reclaim_.release_ring();
            return sender_.tx().ring().exists();
        case FragKind::kReleased:
            if (rx().loan() != Loan::kRevoked) return false;
            loan_.end(*connections_.primary());
            return true;
        case FragKind::kCloseRequest:
            apply(Event::kCloseRequestReceived);
            return true;
        case FragKind::kFarewell:
            peer_has_left_ = true;
            [[fallthrough]];
        case FragKind::kClosing:
            apply(Event::kClosingReceived);
            return true;
        default:
            return true;
    }
}

void Endpoint::on_malformed_frag() {
    fail_permanently("a malformed fragment arrived over " + connections_.primary()->port().name() +
                     ". Memory was overwritten on one of the hosts, or an adapter is faulty");
}

void Endpoint::on_send_completion(RcConnection& connection, std::uint64_t id) {
    const bool is_alive = connection.rail().on_completion(id, [&](const Stripe& stripe) {
        if (transfers_.on_completed(stripe)) {
            statistics_.totals().by_port[connection.port().index].rdma_bytes += stripe.bytes;
            if (stripe.transfer->is_for_gpu) statistics_.totals().gpu_direct_bytes += stripe.bytes;
        }
        note_use();
    });
    sender_.extend_fast_send_budget();
    if (!is_alive) return;
    connection.note_heard();
    // A proof is no progress: connections that carry nothing else must be given up in the end.
    if (!connection.is_started()) return note_proof(connection);
    ++rdma_completions_;
    if (transfers_.has_waiting() || is_leaving_ || state_.is_closing()) stall();
}

void Endpoint::on_fault(RcConnection& connection, const Fault& fault) {
    if (connection.is_stopped()) return;
    connection.note_fault(fault);
    connection.is_primary() ? apply(Event::kFault) : schedule_reconcile();
}

bool Endpoint::pause_peer() {
    if (rx().backpressure().is_wanted()) return false;
    rx().backpressure().pause();
    stall();
    return true;
}

void Endpoint::resume_peer() {
    rx().backpressure().resume();
    stall();
}

}  // namespace btl_rdma
