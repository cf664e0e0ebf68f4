// The state machine's active side: attempts to connect, their back-off and the time-out.
#include <algorithm>

#include "connect/sa/path_cache.hpp"
#include "connect/state_machine.hpp"

namespace btl_rdma::cpc {
namespace {

using namespace std::chrono_literals;
using Reason = Handshake::Reason;

constexpr Clock::duration kFirstBackOff = 10ms;
constexpr Clock::duration kLongestBackOff = 2s;
constexpr Clock::duration kWaitForCrossedRequest = 1s;
// A request to a host that answers is repeated after this long, doubled each round, in case it was lost.
constexpr Clock::duration kFirstRequestLife = 6s;
// The owner reports a proof that it comes across. It is asked only in case it is not polling.
constexpr Clock::duration kFirstWaitForProof = 1ms;
// The one extension of a deadline; see `on_deadline`.
constexpr Clock::duration kGrace = 8s;
constexpr Clock::duration kSlowestHandshakeLife = 10s;
constexpr int kTimeoutsBeforeWarning = 5;

Clock::duration doubled(Clock::duration first, unsigned times, unsigned most) {
    return first * (1U << std::min(times, most));
}

}  // namespace

void StateMachine::note_handshake_time(const Slot& slot) {
    const Clock::time_point now = loop_.now();
    const Clock::duration taken = std::min(now - slot.pending->attempt_began, timeout_ / 8);
    if (taken < slowest_handshake_ && now < slowest_expires_) return;
    slowest_handshake_ = taken;
    slowest_expires_ = now + kSlowestHandshakeLife;
}

// How long to wait for an answer. When many ranks connect at once every answer is late, and retries would
// only make them later, so the wait stretches to the slowest recent handshake.
Clock::duration StateMachine::answer_timeout(const Slot& slot) const {
    const Clock::duration usual = std::min(doubled(1s, slot.pending->path_list.rounds(), 2), timeout_ / 4);
    return loop_.now() < slowest_expires_ ? std::max(usual, slowest_handshake_) : usual;
}

Clock::duration StateMachine::back_off(Slot& slot, Clock::duration first) {
    const Clock::duration most =
        std::min({doubled(first, slot.pending->pauses++, 8), kLongestBackOff, timeout_ / 8});
    return Clock::duration(
        std::uniform_int_distribution<Clock::rep>(most.count() / 2, most.count())(jitter_));
}

void StateMachine::enqueue(Slot& slot) {
    if (in_flight_ < kMaxInFlight && queue_.empty()) return start_attempt(slot);
    slot.phase = Phase::kQueued;
    // A slot whose time-out already runs goes to the front of the queue.
    queue_.insert(slot.pending->has_deadline ? queue_.begin() : queue_.end(), &slot);
}

void StateMachine::clear_in_flight(Slot& slot) {
    if (!std::exchange(slot.is_in_flight, false)) return;
    --in_flight_;
    if (!queue_.empty()) queue_timer_.set({}, [this] { start_queued(); });
}

void StateMachine::start_queued() {
    while (in_flight_ < kMaxInFlight && !queue_.empty()) {
        Slot& slot = *queue_.front();
        queue_.pop_front();
        if (slot.phase == Phase::kQueued) start_attempt(slot);
    }
}

void StateMachine::start_attempt(Slot& slot) {
    const PathList& path_list = slot.pending->path_list;
    if (!slot.pending->has_deadline) set_deadline(slot, timeout_);
    slot.phase = Phase::kResolving;
    slot.pending->attempt_began = loop_.now();
    slot.is_in_flight = true;
    ++in_flight_;
    try {
        slot.attempt = path_list.path().connector->resolve(path_list.path(), path_list.modex());
    } catch (const std::exception& error) {
        return fail_attempt(slot, error);
    }
    slot.attempt->key = slot.key;
    slot.timer.set(3 * answer_timeout(slot), [this, &slot] {
        fail_attempt(slot, slot.attempt->cause_of_silence(), "found no path in time");
    });
}

void StateMachine::on_resolved(Attempt& attempt) {
    Slot* slot = slot_in(Phase::kResolving, attempt);
    if (slot == nullptr) return;
    PendingConnect& pending = *slot->pending;
    const ModexEntry& modex = pending.path_list.modex();
    const std::uint8_t remote_port = pending.path_list.path().route.remote_port;
    try {
        const std::uint32_t epoch = std::max(slot->highest.first, slot->epoch_of_peer) + 1;
        open_connection(*slot, remote_port, modex.ports[remote_port].device_index, true, epoch);
        pending.request = make_handshake(*slot);
        pending.request.token = modex.token;
        pending.request.epoch = epoch;
        slot->highest = {pending.request.epoch, pending.request.sender};
        attempt.request(pending.request);
    } catch (const std::exception& error) {
        return fail_attempt(*slot, error);
    }
    slot->phase = Phase::kRequested;
    pending.requested = loop_.now();
    pending.awaits_probe = false;
    pending.host_answers = false;
    slot->timer.set(answer_timeout(*slot), [this, slot] { check_on_request(*slot); });
}

void StateMachine::on_answer(Attempt& attempt, const Handshake& answer) {
    Slot* slot = slot_in(Phase::kRequested, attempt);
    if (end_lingering(attempt) || slot == nullptr) return;
    if (answer.version != kWireVersion) {
        return fail_attempt(*slot, AttemptError::kRefused,
                            "it speaks wire version " + std::to_string(answer.version) + ", not " +
                                std::to_string(kWireVersion));
    }
    if (answer.reason == Reason::kWrongToken)
        return fail_attempt(*slot, AttemptError::kRefused, "the listener refused the job's token");
    if (answer.token != slot->pending->path_list.modex().answer_token)
        return fail_attempt(*slot, AttemptError::kRefused, "a stranger answered");
    if (answer.kind == Handshake::Kind::kReject) return on_reject(*slot, answer);
    on_reply(*slot, answer);
}

void StateMachine::on_reply(Slot& slot, const Handshake& reply) {
    const Handshake& request = slot.pending->request;
    const bool fits = reply.kind == Handshake::Kind::kReply && reply.sender == slot.key.peer &&
                      reply.slot == request.slot && reply.epoch == request.epoch &&
                      reply.mtu <= request.mtu && reply.read_depth <= request.read_depth;
    if (!fits) return fail_attempt(slot, AttemptError::kRefused, "the reply does not fit the request");
    try {
        if (!slot.connection->accept_private_data(reply.private_data))
            return fail_attempt(slot, AttemptError::kPeerBusy, "its private data was refused");
        slot.attempt->take_reply(reply);
        slot.terms = {reply.read_depth, decode_speed(reply.speed)};
        note_handshake_time(slot);
        if (slot.attempt->is_own_proof() || !slot.connection->begin_proof()) return complete(slot);
    } catch (const std::exception& error) {
        return fail_attempt(slot, error);
    }
    slot.phase = Phase::kProving;
    slot.pending->probe.reset();
    clear_in_flight(slot);
    // That leaves time for the device to send a lost packet again.
    const Clock::time_point due = loop_.now() + 2 * answer_timeout(slot);
    slot.timer.set(kFirstWaitForProof, [this, &slot, due] { check_on_proof(slot, kFirstWaitForProof, due); });
}

void StateMachine::check_on_proof(Slot& slot, Clock::duration delay, Clock::time_point due) {
    if (slot.connection->is_proven()) return complete(slot);
    if (loop_.now() >= due)
        return fail_attempt(slot, AttemptError::kRouteDead,
                            "the handshake succeeded, but no packet got through");
    slot.timer.set(std::min(delay, due - loop_.now()),
                   [=, this, &slot] { check_on_proof(slot, 2 * delay, due); });
}

void StateMachine::complete(Slot& slot) {
    const PendingConnect& pending = *slot.pending;
    routes_.note_success(pending.route_name(), slot.terms.megabits_per_second,
                         pending.path_list.path().route.local_address);
    for (const Path& path : pending.path_list.silent_alternatives()) routes_.demote(path);
    try {
        slot.attempt->confirm();
        start_connection(slot);
    } catch (const std::exception& error) {
        fail_attempt(slot, error);
    }
}

void StateMachine::on_reject(Slot& slot, const Handshake& reject) {
    switch (reject.reason) {
        case Reason::kCrossed:
        case Reason::kStale:
            trace(slot, "the peer knows a newer request");
            slot.epoch_of_peer = std::max(slot.epoch_of_peer, reject.epoch);
            release(slot);
            return pause(slot, back_off(slot, reject.reason == Reason::kCrossed ? kWaitForCrossedRequest
                                                                                : kFirstBackOff));
        case Reason::kBusy:
            return fail_attempt(slot, AttemptError::kPeerBusy, "the peer could not make a queue pair");
        case Reason::kPrivateDataRefused:
            return fail_attempt(slot, AttemptError::kPeerBusy, "the peer refused our private data");
        case Reason::kPortDown:
            return fail_attempt(slot, AttemptError::kRouteDead,
                                "the peer's port is down, or cannot reach this one");
        default:
            return fail_attempt(slot, AttemptError::kRefused, "the listener refused the request");
    }
}

// A dead link and a stopped peer are equally silent. A probe of the peer's host tells them apart.
void StateMachine::check_on_request(Slot& slot) {
    if (!slot.attempt->is_request_sent())
        return slot.timer.set(answer_timeout(slot), [this, &slot] { check_on_request(slot); });
    PendingConnect& pending = *slot.pending;
    PathList& path_list = pending.path_list;
    clear_in_flight(slot);
    const Clock::duration waited = loop_.now() - pending.requested;
    if (pending.awaits_probe) return fail_attempt(slot, slot.attempt->cause_of_silence(), "no answer");
    if (pending.host_answers && waited >= doubled(kFirstRequestLife, path_list.rounds(), 3))
        return fail_attempt(slot, AttemptError::kPeerSilent, "the host answers but the process does not");
    slot.timer.set(2 * answer_timeout(slot), [this, &slot] { check_on_request(slot); });
    pending.awaits_probe = true;
    pending.host_answers = false;
    // In a storm many peers of a host are late, and one probe speaks for them all.
    if (routes_.has_heard_since(pending.route_name(), loop_.now() - answer_timeout(slot)))
        return on_host_answered(slot);
    try {
        pending.probe = path_list.path().connector->probe_host(path_list.path(), path_list.modex());
        pending.probe->key = slot.key;
    } catch (const AttemptFailed& error) {
        on_probe_ended(slot, error.cause());
    } catch (const Error&) {
        on_probe_ended(slot, AttemptError::kLocalFault);
    }
}

void StateMachine::on_probe_ended(Slot& slot, AttemptError cause) {
    slot.pending->probe.reset();
    if (cause != AttemptError::kNobodyListens && cause != AttemptError::kDisconnected &&
        cause != AttemptError::kNotForwarded)
        return;
    if (slot.attempt->cause_of_silence() == AttemptError::kNoAnswer)
        routes_.note_heard(slot.pending->route_name());
    on_host_answered(slot);
}

void StateMachine::on_host_answered(Slot& slot) {
    PendingConnect& pending = *slot.pending;
    pending.awaits_probe = false;
    pending.host_answers = true;
    pending.had_grace = false;
    pending.path_list.note(AttemptError::kPeerSilent, "the host answers but the process does not");
    set_deadline(slot, timeout_);
    if (loop_.now() - pending.began > kTimeoutsBeforeWarning * timeout_ &&
        !std::exchange(pending.has_warned, true)) {
        log_.warn("still waiting for rank " + std::to_string(slot.key.peer.rank) + ": " +
                  pending.path_list.details());
    }
}

void StateMachine::fail_attempt(Slot& slot, const std::exception& error) {
    fail_attempt(slot, cause_of(error), error.what());
}

void StateMachine::fail_attempt(Slot& slot, AttemptError cause, const std::string& text) {
    PathList& path_list = slot.pending->path_list;
    trace(slot, path_list.describe_path() + ": " + text);
    // A driver reports a time-out also for a peer that is merely stopped. If the host has answered a probe,
    // that is the better diagnosis, and it stays.
    const bool is_stopped =
        cause == AttemptError::kNoAnswer && slot.phase == Phase::kRequested && slot.pending->host_answers;
    if (!is_stopped) path_list.note(cause, text);
    if (!is_stopped && blames_route(cause)) {
        routes_.note_failure(slot.pending->route_name(), path_list.path().route.local_address);
        if (slot.attempt) slot.attempt->doubt_route();
    }
    release(slot);
    const bool ends_round = path_list.advance();
    const std::optional<ConnectFailure::Cause> verdict = ends_round ? path_list.verdict() : std::nullopt;
    const bool is_route_dead = cause == AttemptError::kRouteDead || cause == AttemptError::kLocalPortDown ||
                               (ends_round && path_list.has_failed_route());
    if (!verdict && !(is_route_dead && slot.pending->purpose == Purpose::kProbe))
        return pause(slot, ends_round ? back_off(slot, kFirstBackOff) : Clock::duration{});
    const ConnectFailure::Cause failure = verdict.value_or(ConnectFailure::Cause::kRouteFailed);
    // Giving up goes through a timer, so that the owner is never called from inside its own `connect`.
    slot.phase = Phase::kPausing;
    slot.timer.set({}, [this, &slot, failure] { give_up(slot, failure); });
}

void StateMachine::pause(Slot& slot, Clock::duration delay) {
    slot.phase = Phase::kPausing;
    slot.timer.set(delay, [this, &slot] { enqueue(slot); });
}

void StateMachine::set_deadline(Slot& slot, Clock::duration delay) {
    slot.pending->has_deadline = true;
    slot.pending->deadline.set(delay, [this, &slot, due = loop_.now() + delay] { on_deadline(slot, due); });
}

void StateMachine::on_deadline(Slot& slot, Clock::time_point due) {
    PendingConnect& pending = *slot.pending;
    if (std::exchange(pending.had_grace, true)) return give_up(slot, ConnectFailure::Cause::kTimedOut);
    // The deadline is extended once: if this process was itself stopped, or if the time was spent on other
    // paths than the one on which the peer's host answers.
    if (loop_.now() - due > kLongestBackOff) return set_deadline(slot, kGrace);
    if (!pending.path_list.return_to_answering_path()) return give_up(slot, ConnectFailure::Cause::kTimedOut);
    set_deadline(slot, kGrace);
    if (slot.phase == Phase::kAccepting) return;
    release(slot);
    pause(slot, {});
}

void StateMachine::give_up(Slot& slot, ConnectFailure::Cause cause) {
    const ConnectFailure failure{cause, slot.pending->path_list.details(),
                                 slot.pending->path_list.has_failed_route(),
                                 slot.pending->began - sa::kLeastLife};
    trace(slot, "gave up");
    slot.pending.reset();
    release(slot);
    owner_.failed(slot.key, failure);
}

}  // namespace btl_rdma::cpc
