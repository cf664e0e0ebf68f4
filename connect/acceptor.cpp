// The state machine at the end that is called.
#include <algorithm>

#include "connect/state_machine.hpp"

namespace btl_rdma::cpc {
namespace {

using Reason = Handshake::Reason;

constexpr std::chrono::seconds kLongestWaitForConfirmation{20};

void reject(Call& call, const Handshake& request, Reason reason, std::uint32_t epoch = 0) {
    Handshake answer;
    answer.kind = Handshake::Kind::kReject;
    answer.reason = reason;
    answer.token = request.token;
    answer.epoch = epoch;
    call.reject(answer);
}

}  // namespace

void StateMachine::on_request(std::unique_ptr<Call> call, const Handshake& request) {
    if (request.kind != Handshake::Kind::kRequest) return;
    if (request.version != kWireVersion) return reject(*call, request, Reason::kWrongVersion);
    if (request.token != token_) {
        log_.trace("refused a request without this process's token on " + call->port.name());
        return reject(*call, request, Reason::kWrongToken);
    }

    call->key = {request.sender, request.slot};
    Slot& slot = slot_for(call->key);
    const Stamp stamp{request.epoch, request.sender};
    if (stamp <= slot.highest) {
        const bool is_crossed = slot.phase == Phase::kRequested;
        trace(slot, is_crossed ? "refused a crossed request" : "refused an old request");
        return reject(*call, request, is_crossed ? Reason::kCrossed : Reason::kStale, slot.highest.first);
    }
    slot.highest = stamp;
    if (slot.phase == Phase::kRequested && !slot.call->can_withdraw()) {
        // Ours has the lower stamp, so the peer rejects it without waiting for anything.
        slot.pursuit->held_call = std::move(call);
        slot.pursuit->held_request = request;
        return;
    }
    accept(slot, std::move(call), request);
}

bool StateMachine::accept_held(Slot& slot) {
    if (!slot.pursuit->held_call) return false;
    const Handshake request = slot.pursuit->held_request;
    accept(slot, std::move(slot.pursuit->held_call), request);
    return true;
}

void StateMachine::accept(Slot& slot, std::unique_ptr<Call> call, const Handshake& request) {
    if (slot.pursuit) slot.pursuit->held_call.reset();
    release(slot);
    slot.call = std::move(call);
    slot.phase = Phase::kAccepting;
    if (slot.pursuit && !slot.pursuit->has_deadline) set_deadline(slot, timeout_);
    Reason excuse = Reason::kBusy;
    try {
        open_link(slot, request.port, request.device, false, request.epoch);
        Handshake reply = introduce(slot);
        reply.kind = Handshake::Kind::kReply;
        reply.token = request.token;
        reply.epoch = request.epoch;
        reply.mtu = std::min(reply.mtu, request.mtu);
        slot.read_depth = reply.read_depth = std::min(reply.read_depth, request.read_depth);
        if (!slot.link->accept_private_data(request.private_data)) {
            excuse = Reason::kPrivateDataRefused;
            throw Error("its greeting was refused");
        }
        slot.call->accept(reply);
    } catch (const std::exception& error) {
        reject(*slot.call, request, excuse, request.epoch);
        return lose(slot, std::string("could not accept the peer's request: ") + error.what());
    }
    slot.timer.set(std::min<Clock::duration>(kLongestWaitForConfirmation, timeout_ / 2),
                   [this, &slot] { lose(slot, "the peer did not complete its handshake"); });
}

void StateMachine::on_confirmed(Call& call) {
    Slot* slot = slot_in(Phase::kAccepting, call);
    if (slot == nullptr) return;
    try {
        start_link(*slot);
    } catch (const std::exception& error) {
        lose(*slot, error.what());
    }
}

}  // namespace btl_rdma::cpc
