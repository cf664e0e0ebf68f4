// The state machine at the end that calls: attempts, back-off and the time-out.
#include <algorithm>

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
// Drivers end a request that cannot be withdrawn by themselves; Soft-iWARP does after 10 s.
constexpr Clock::duration kCommittedRequestLife = 12s;
constexpr Clock::duration kGrace = 8s;
constexpr Clock::duration kPaceLife = 10s;
constexpr int kTimeoutsBeforeWarning = 5;

Clock::duration doubled(Clock::duration first, unsigned times, unsigned most) {
    return first * (1U << std::min(times, most));
}

}  // namespace

void StateMachine::note_pace(const Slot& slot) {
    const Clock::time_point now = loop_.now();
    const Clock::duration taken = std::min(now - slot.pursuit->dialed, timeout_ / 8);
    if (taken < pace_ && now < pace_expires_) return;
    pace_ = taken;
    pace_expires_ = now + kPaceLife;
}

// In a storm every answer is late, and calling again would only make them later.
Clock::duration StateMachine::patience(const Slot& slot) const {
    const Clock::duration usual = std::min(doubled(1s, slot.pursuit->path_list.rounds(), 2), timeout_ / 4);
    return loop_.now() < pace_expires_ ? std::max(usual, pace_) : usual;
}

Clock::duration StateMachine::back_off(Slot& slot, Clock::duration first) {
    const Clock::duration most =
        std::min({doubled(first, slot.pursuit->pauses++, 8), kLongestBackOff, timeout_ / 8});
    return Clock::duration(
        std::uniform_int_distribution<Clock::rep>(most.count() / 2, most.count())(jitter_));
}

void StateMachine::enqueue(Slot& slot) {
    if (in_flight_ < kMaxInFlight && queue_.empty()) return dial(slot);
    slot.phase = Phase::kQueued;
    // Those whose time-out already runs go first.
    queue_.insert(slot.pursuit->has_deadline ? queue_.begin() : queue_.end(), &slot);
}

void StateMachine::leave_flight(Slot& slot) {
    if (!std::exchange(slot.is_in_flight, false)) return;
    --in_flight_;
    if (!queue_.empty()) queue_timer_.set({}, [this] { dial_queued(); });
}

void StateMachine::dial_queued() {
    while (in_flight_ < kMaxInFlight && !queue_.empty()) {
        Slot& slot = *queue_.front();
        queue_.pop_front();
        if (slot.phase == Phase::kQueued) dial(slot);
    }
}

void StateMachine::dial(Slot& slot) {
    const PathList& path_list = slot.pursuit->path_list;
    if (!slot.pursuit->has_deadline) set_deadline(slot, timeout_);
    slot.phase = Phase::kDialing;
    slot.pursuit->dialed = loop_.now();
    slot.is_in_flight = true;
    ++in_flight_;
    try {
        slot.call = path_list.way().connector->dial(path_list.way(), path_list.modex());
    } catch (const std::exception& error) {
        return set_back(slot, error);
    }
    slot.call->key = slot.key;
    slot.timer.set(3 * patience(slot),
                   [this, &slot] { set_back(slot, Setback::kNoAnswer, "found no path in time"); });
}

void StateMachine::on_dialed(Call& call) {
    Slot* slot = slot_in(Phase::kDialing, call);
    if (slot == nullptr) return;
    Pursuit& pursuit = *slot->pursuit;
    const ModexEntry& modex = pursuit.path_list.modex();
    const std::uint8_t remote_port = pursuit.path_list.way().route.remote_port;
    try {
        const std::uint32_t epoch = std::max(slot->highest.first, slot->epoch_of_peer) + 1;
        open_link(*slot, remote_port, modex.ports[remote_port].device_index, true, epoch);
        pursuit.request = introduce(*slot);
        pursuit.request.token = modex.token;
        pursuit.request.epoch = epoch;
        slot->highest = {pursuit.request.epoch, pursuit.request.sender};
        call.request(pursuit.request);
    } catch (const std::exception& error) {
        return set_back(*slot, error);
    }
    slot->phase = Phase::kRequested;
    pursuit.requested = loop_.now();
    pursuit.awaits_probe = false;
    pursuit.host_answers = false;
    slot->timer.set(patience(*slot), [this, slot] { check_on_request(*slot); });
}

void StateMachine::on_answer(Call& call, const Handshake& answer) {
    Slot* slot = slot_in(Phase::kRequested, call);
    if (slot == nullptr || accept_held(*slot)) return;
    if (answer.version != kWireVersion) {
        return set_back(*slot, Setback::kRefused,
                        "it speaks wire version " + std::to_string(answer.version) + ", not " +
                            std::to_string(kWireVersion));
    }
    if (answer.token != slot->pursuit->request.token)
        return set_back(*slot, Setback::kRefused, "a stranger answered");
    if (answer.kind == Handshake::Kind::kReject) return on_reject(*slot, answer);
    on_reply(*slot, answer);
}

void StateMachine::on_reply(Slot& slot, const Handshake& reply) {
    const Handshake& request = slot.pursuit->request;
    const bool fits = reply.kind == Handshake::Kind::kReply && reply.sender == slot.key.peer &&
                      reply.slot == request.slot && reply.epoch == request.epoch &&
                      reply.mtu <= request.mtu && reply.read_depth <= request.read_depth;
    if (!fits) return set_back(slot, Setback::kRefused, "the reply does not fit the request");
    try {
        if (!slot.link->accept_private_data(reply.private_data))
            return set_back(slot, Setback::kPeerBusy, "its greeting was refused");
        slot.call->confirm(reply);
        slot.read_depth = reply.read_depth;
        note_pace(slot);
        start_link(slot);
    } catch (const std::exception& error) {
        set_back(slot, error);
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
            return set_back(slot, Setback::kPeerBusy, "the peer could not make a queue pair");
        case Reason::kPrivateDataRefused:
            return set_back(slot, Setback::kPeerBusy, "the peer refused our greeting");
        default:
            return set_back(slot, Setback::kRefused, "the listener refused the job's token");
    }
}

// A dead link and a stopped peer are equally silent. A probe of the peer's host tells them apart.
void StateMachine::check_on_request(Slot& slot) {
    if (!slot.call->is_request_sent())
        return slot.timer.set(patience(slot), [this, &slot] { check_on_request(slot); });
    Pursuit& pursuit = *slot.pursuit;
    PathList& path_list = pursuit.path_list;
    leave_flight(slot);
    const Clock::duration waited = loop_.now() - pursuit.requested;
    if (pursuit.awaits_probe) path_list.note(Setback::kNoAnswer, "no answer");
    if (slot.call->can_withdraw() || waited >= kCommittedRequestLife) {
        if (pursuit.awaits_probe) return set_back(slot, Setback::kNoAnswer, "no answer");
        if (pursuit.host_answers && waited >= doubled(kFirstRequestLife, path_list.rounds(), 3)) {
            return set_back(slot, Setback::kPeerSilent, "the host answers but the process does not");
        }
    }
    slot.timer.set(2 * patience(slot), [this, &slot] { check_on_request(slot); });
    pursuit.awaits_probe = true;
    pursuit.host_answers = false;
    try {
        pursuit.probe = path_list.way().connector->probe(path_list.way(), path_list.modex());
        pursuit.probe->key = slot.key;
    } catch (const CallError& error) {
        on_probe_ended(slot, error.ending());
    } catch (const Error&) {
        on_probe_ended(slot, Ending::kLocalFault);
    }
}

void StateMachine::on_probe_ended(Slot& slot, Ending ending) {
    Pursuit& pursuit = *slot.pursuit;
    pursuit.probe.reset();
    if (ending != Ending::kNobodyListens && ending != Ending::kHungUp) return;
    pursuit.awaits_probe = false;
    pursuit.host_answers = true;
    pursuit.had_grace = false;
    pursuit.path_list.note(Setback::kPeerSilent, "the host answers but the process does not");
    set_deadline(slot, timeout_);
    if (loop_.now() - pursuit.began > kTimeoutsBeforeWarning * timeout_ &&
        !std::exchange(pursuit.has_warned, true)) {
        log_.warn("still waiting for rank " + std::to_string(slot.key.peer.rank) + ": " +
                  pursuit.path_list.details());
    }
}

void StateMachine::set_back(Slot& slot, const std::exception& error) {
    const auto* call_error = dynamic_cast<const CallError*>(&error);
    set_back(slot, call_error != nullptr ? setback_of(call_error->ending()) : Setback::kLocalFault,
             error.what());
}

void StateMachine::set_back(Slot& slot, Setback setback, const std::string& text) {
    PathList& path_list = slot.pursuit->path_list;
    trace(slot, path_list.describe_way() + ": " + text);
    // A driver that tires of a stopped peer says "timed out", but the probes know better.
    const bool is_stopped =
        setback == Setback::kNoAnswer && slot.phase == Phase::kRequested && slot.pursuit->host_answers;
    if (!is_stopped) path_list.note(setback, text);
    if (accept_held(slot)) return;
    release(slot);
    if (!path_list.advance()) return pause(slot, {});
    const auto verdict = path_list.verdict();
    if (!verdict) return pause(slot, back_off(slot, kFirstBackOff));
    // By a timer, so that the owner is never called from inside its own `connect`.
    slot.phase = Phase::kPausing;
    slot.timer.set({}, [this, &slot, cause = *verdict] { give_up(slot, cause); });
}

void StateMachine::pause(Slot& slot, Clock::duration delay) {
    slot.phase = Phase::kPausing;
    slot.timer.set(delay, [this, &slot] {
        if (!accept_held(slot)) enqueue(slot);
    });
}

void StateMachine::set_deadline(Slot& slot, Clock::duration delay) {
    slot.pursuit->has_deadline = true;
    slot.pursuit->deadline.set(delay, [this, &slot, due = loop_.now() + delay] { on_deadline(slot, due); });
}

void StateMachine::on_deadline(Slot& slot, Clock::time_point due) {
    Pursuit& pursuit = *slot.pursuit;
    if (std::exchange(pursuit.had_grace, true)) return give_up(slot, ConnectFailure::Cause::kTimedOut);
    // The time does not count if this process was stopped itself, or if it went on other ways than the one
    // on which the host answers.
    if (loop_.now() - due > kLongestBackOff) return set_deadline(slot, kGrace);
    if (!pursuit.path_list.return_to_answering_way()) return give_up(slot, ConnectFailure::Cause::kTimedOut);
    set_deadline(slot, kGrace);
    if (slot.phase == Phase::kAccepting) return;
    release(slot);
    pause(slot, {});
}

void StateMachine::give_up(Slot& slot, ConnectFailure::Cause cause) {
    const ConnectFailure failure{cause, slot.pursuit->path_list.details()};
    trace(slot, "gave up");
    slot.pursuit.reset();
    release(slot);
    owner_.failed(slot.key, failure);
}

}  // namespace btl_rdma::cpc
