#include "connect/state_machine.hpp"

#include <algorithm>

namespace btl_rdma::cpc {
namespace {

// A user who wants no recovery still wants the first connection.
constexpr std::chrono::seconds kShortestTimeout{5};

}  // namespace

StateMachine::StateMachine(PeerName self, std::uint64_t token, Clock::duration timeout, EventLoop& loop,
                           ConnectionOwner& owner, Log& log)
    : self_(self),
      token_(token),
      timeout_(std::max<Clock::duration>(timeout, kShortestTimeout)),
      loop_(loop),
      owner_(owner),
      log_(log),
      jitter_(token),
      queue_timer_(loop) {}

StateMachine::~StateMachine() {
    // Held requests go first: their senders may be blocked on them, as we are about to be on ours.
    for (auto& [key, slot] : slots_) slot.pursuit.reset();
    for (auto& [key, slot] : slots_) release(slot);
}

void StateMachine::connect(const ConnectionKey& key, PathList path_list) {
    Slot& slot = slot_for(key);
    if (slot.phase == Phase::kStarted || slot.pursuit) return;
    slot.pursuit = std::make_unique<Pursuit>(std::move(path_list), loop_);
    slot.pursuit->began = loop_.now();
    if (slot.phase == Phase::kIdle) return enqueue(slot);
    set_deadline(slot, timeout_);
}

void StateMachine::drop(const ConnectionKey& key, std::uint64_t connection_id) {
    const auto found = slots_.find(key);
    if (found == slots_.end() || !found->second.link || found->second.connection_id != connection_id) return;
    Slot& slot = found->second;
    trace(slot, "dropped");
    release(slot);
    if (slot.pursuit) pause(slot, back_off(slot, std::chrono::milliseconds(10)));
}

void StateMachine::abandon(const ConnectionKey& key) {
    const auto found = slots_.find(key);
    if (found == slots_.end() || !found->second.pursuit) return;
    Slot& slot = found->second;
    slot.pursuit.reset();
    if (slot.phase != Phase::kAccepting) release(slot);
}

void StateMachine::on_ended(Call& call, Ending ending, const std::string& text) {
    const auto found = slots_.find(call.key);
    if (found == slots_.end()) return;
    Slot& slot = found->second;
    if (slot.pursuit && slot.pursuit->probe.get() == &call) return on_probe_ended(slot, ending);
    if (slot.pursuit && slot.pursuit->held_call.get() == &call) return slot.pursuit->held_call.reset();
    if (slot.call.get() != &call) return;
    if (slot.phase == Phase::kDialing || slot.phase == Phase::kRequested)
        return set_back(slot, setback_of(ending), text);
    lose(slot, text);
}

StateMachine::Slot& StateMachine::slot_for(const ConnectionKey& key) {
    return slots_.try_emplace(key, key, loop_).first->second;
}

StateMachine::Slot* StateMachine::slot_in(Phase phase, const Call& call) {
    const auto found = slots_.find(call.key);
    if (found == slots_.end() || found->second.call.get() != &call || found->second.phase != phase)
        return nullptr;
    return &found->second;
}

void StateMachine::open_link(Slot& slot, std::uint8_t remote_port, std::uint8_t remote_device, bool initiator,
                             std::uint32_t epoch) {
    slot.connection_id = ++last_link_id_;
    const ConnectionEnds ends{&slot.call->port,           remote_port,        remote_device, initiator,
                              to_string(slot.call->kind), slot.connection_id, epoch};
    slot.link = owner_.open(slot.key, ends);
    slot.call->attach(slot.link->queue_pair());
}

Handshake StateMachine::introduce(const Slot& slot) const {
    const Port& port = slot.call->port;
    Handshake handshake;
    handshake.sender = name_towards(self_, slot.key.peer);
    handshake.slot = slot.key.slot;
    handshake.port = port.index;
    handshake.device = port.device_index;
    handshake.mtu = slot.call->largest_mtu();
    handshake.read_depth = port.device->read_depth();
    handshake.private_data = slot.link->local_private_data();
    return handshake;
}

void StateMachine::start_link(Slot& slot) {
    slot.link->start(slot.read_depth);
    slot.phase = Phase::kStarted;
    slot.timer.cancel();
    slot.pursuit.reset();
    leave_flight(slot);
    trace(slot, std::string("connected by ") + to_string(slot.call->kind) + " on " + slot.call->port.name());
}

void StateMachine::release(Slot& slot) {
    slot.phase = Phase::kIdle;
    slot.timer.cancel();
    leave_flight(slot);
    if (slot.pursuit) slot.pursuit->probe.reset();
    slot.call.reset();
    if (slot.link) owner_.close(std::move(slot.link));
}

// For a link that started, or that the peer began.
void StateMachine::lose(Slot& slot, const std::string& reason) {
    trace(slot, reason);
    release(slot);
    if (slot.pursuit) return pause(slot, back_off(slot, std::chrono::milliseconds(10)));
    owner_.lost(slot.key, reason);
}

void StateMachine::trace(const Slot& slot, const std::string& event) {
    const PeerName peer = slot.key.peer;
    log_.trace((peer.is_loopback() ? "self" : "rank " + std::to_string(peer.rank)) + ", slot " +
               std::to_string(slot.key.slot) + ", epoch " + std::to_string(slot.highest.first) + ": " +
               event);
}

}  // namespace btl_rdma::cpc
