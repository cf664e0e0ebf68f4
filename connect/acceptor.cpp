// The state machine's passive side: it accepts or rejects a peer's request.
#include <algorithm>

#include "connect/state_machine.hpp"

namespace btl_rdma::cpc {
namespace {

using Reason = Handshake::Reason;

constexpr std::chrono::seconds kLongestWaitForConfirmation{20};

}  // namespace

void StateMachine::reject(Attempt& attempt, Reason reason, std::uint32_t epoch) const {
    const bool is_stranger = reason == Reason::kWrongVersion || reason == Reason::kWrongToken;
    Handshake answer;
    answer.kind = Handshake::Kind::kReject;
    answer.reason = reason;
    answer.token = is_stranger ? 0 : answer_token_;
    answer.epoch = epoch;
    attempt.reject(answer);
}

void StateMachine::on_request(std::unique_ptr<Attempt> attempt, const Handshake& request) {
    if (request.kind != Handshake::Kind::kRequest) return;
    if (request.version != kWireVersion) return reject(*attempt, Reason::kWrongVersion);
    if (request.token != token_) {
        log_.trace("refused a request without this process's token on " + attempt->port.name());
        return reject(*attempt, Reason::kWrongToken);
    }
    if (!attempt->port.is_up) return reject(*attempt, Reason::kPortDown);

    attempt->key = {request.sender, request.slot};
    Slot& slot = slot_for(attempt->key);
    const Precedence precedence{request.epoch, request.sender};
    if (precedence <= slot.highest) {
        const bool is_crossed = slot.phase == Phase::kRequested;
        trace(slot, is_crossed ? "refused a crossed request" : "refused an old request");
        return reject(*attempt, is_crossed ? Reason::kCrossed : Reason::kStale, slot.highest.first);
    }
    slot.highest = precedence;
    accept(slot, std::move(attempt), request);
}

void StateMachine::accept(Slot& slot, std::unique_ptr<Attempt> attempt, const Handshake& request) {
    release(slot);
    slot.attempt = std::move(attempt);
    slot.phase = Phase::kAccepting;
    if (slot.pending && !slot.pending->has_deadline) set_deadline(slot, timeout_);
    Reason reason = Reason::kBusy;
    try {
        open_connection(slot, request.port, request.device, false, request.epoch);
        Handshake reply = make_handshake(slot);
        reply.kind = Handshake::Kind::kReply;
        reply.token = answer_token_;
        reply.epoch = request.epoch;
        reply.mtu = std::min(reply.mtu, request.mtu);
        reply.read_depth = std::min(reply.read_depth, request.read_depth);
        reply.speed = std::min(reply.speed, request.speed);
        slot.terms = {reply.read_depth, decode_speed(reply.speed)};
        if (!slot.connection->accept_private_data(request.private_data)) {
            reason = Reason::kPrivateDataRefused;
            throw Error("its private data was refused");
        }
        slot.attempt->accept(reply);
    } catch (const std::exception& error) {
        if (cause_of(error) == AttemptError::kRouteDead || slot.attempt->port.device->is_retired)
            reason = Reason::kPortDown;
        reject(*slot.attempt, reason, request.epoch);
        return lose(slot, std::string("could not accept the peer's request: ") + error.what());
    }
    slot.timer.set(std::min<Clock::duration>(kLongestWaitForConfirmation, timeout_ / 2),
                   [this, &slot] { lose(slot, "the peer did not complete its handshake"); });
}

void StateMachine::on_confirmed(Attempt& attempt) {
    Slot* slot = slot_in(Phase::kAccepting, attempt);
    if (slot == nullptr) return;
    try {
        start_connection(*slot);
    } catch (const std::exception& error) {
        lose(*slot, error.what());
    }
}

}  // namespace btl_rdma::cpc
