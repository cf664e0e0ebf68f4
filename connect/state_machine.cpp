#include "connect/state_machine.hpp"

#include <algorithm>

namespace btl_rdma::cpc {
namespace {

// The least time-out for connecting. A user who sets btl_rdma_recovery_timeout to 0 still wants the first
// connection.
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
    // Held requests are dropped first. Their senders may be blocked until they get an answer, and this
    // process may be about to block on its own requests to them.
    for (auto& [key, slot] : slots_) slot.pending.reset();
    for (auto& [key, slot] : slots_) release(slot);
}

void StateMachine::connect(const ConnectionKey& key, PathList path_list) {
    Slot& slot = slot_for(key);
    if (slot.phase == Phase::kStarted || slot.pending) return;
    slot.pending = std::make_unique<PendingConnect>(std::move(path_list), loop_);
    slot.pending->began = loop_.now();
    if (slot.phase == Phase::kIdle) return enqueue(slot);
    set_deadline(slot, timeout_);
}

void StateMachine::drop(const ConnectionKey& key, std::uint64_t connection_id) {
    const auto found = slots_.find(key);
    if (found == slots_.end() || !found->second.connection || found->second.connection_id != connection_id)
        return;
    Slot& slot = found->second;
    trace(slot, "dropped");
    release(slot);
    if (slot.pending) pause(slot, back_off(slot, std::chrono::milliseconds(10)));
}

void StateMachine::abandon(const ConnectionKey& key) {
    const auto found = slots_.find(key);
    if (found == slots_.end() || !found->second.pending) return;
    Slot& slot = found->second;
    slot.pending.reset();
    if (slot.phase != Phase::kAccepting) release(slot);
}

void StateMachine::on_ended(Attempt& attempt, AttemptError cause, const std::string& text) {
    const auto found = slots_.find(attempt.key);
    if (found == slots_.end()) return;
    Slot& slot = found->second;
    if (slot.pending && slot.pending->probe.get() == &attempt) return on_probe_ended(slot, cause);
    if (slot.pending && slot.pending->held_attempt.get() == &attempt)
        return slot.pending->held_attempt.reset();
    if (slot.attempt.get() != &attempt) return;
    if (slot.phase == Phase::kResolving || slot.phase == Phase::kRequested)
        return fail_attempt(slot, cause, text);
    lose(slot, text);
}

StateMachine::Slot& StateMachine::slot_for(const ConnectionKey& key) {
    return slots_.try_emplace(key, key, loop_).first->second;
}

StateMachine::Slot* StateMachine::slot_in(Phase phase, const Attempt& attempt) {
    const auto found = slots_.find(attempt.key);
    if (found == slots_.end() || found->second.attempt.get() != &attempt || found->second.phase != phase)
        return nullptr;
    return &found->second;
}

void StateMachine::open_connection(Slot& slot, std::uint8_t remote_port, std::uint8_t remote_device,
                                   bool initiator, std::uint32_t epoch) {
    slot.connection_id = ++last_connection_id_;
    const ConnectionEnds ends{&slot.attempt->port,           remote_port,        remote_device, initiator,
                              to_string(slot.attempt->kind), slot.connection_id, epoch};
    slot.connection = owner_.open(slot.key, ends);
    slot.attempt->attach(slot.connection->queue_pair());
}

Handshake StateMachine::make_handshake(const Slot& slot) const {
    const Port& port = slot.attempt->port;
    Handshake handshake;
    handshake.sender = name_towards(self_, slot.key.peer);
    handshake.slot = slot.key.slot;
    handshake.port = port.index;
    handshake.device = port.device_index;
    handshake.mtu = slot.attempt->largest_mtu();
    handshake.read_depth = port.device->read_depth();
    handshake.private_data = slot.connection->local_private_data();
    return handshake;
}

void StateMachine::start_connection(Slot& slot) {
    slot.connection->start(slot.read_depth);
    slot.phase = Phase::kStarted;
    slot.timer.cancel();
    slot.pending.reset();
    clear_in_flight(slot);
    trace(slot,
          std::string("connected by ") + to_string(slot.attempt->kind) + " on " + slot.attempt->port.name());
}

void StateMachine::release(Slot& slot) {
    slot.phase = Phase::kIdle;
    slot.timer.cancel();
    clear_in_flight(slot);
    if (slot.pending) slot.pending->probe.reset();
    slot.attempt.reset();
    if (slot.connection) owner_.close(std::move(slot.connection));
}

// Ends a connection that had started, or whose handshake the peer began. Tries again if a `connect` is
// pending, and otherwise tells the owner.
void StateMachine::lose(Slot& slot, const std::string& reason) {
    trace(slot, reason);
    release(slot);
    if (slot.pending) return pause(slot, back_off(slot, std::chrono::milliseconds(10)));
    owner_.lost(slot.key, reason);
}

void StateMachine::trace(const Slot& slot, const std::string& event) {
    const PeerName peer = slot.key.peer;
    log_.trace((peer.is_loopback() ? "self" : "rank " + std::to_string(peer.rank)) + ", slot " +
               std::to_string(slot.key.slot) + ", epoch " + std::to_string(slot.highest.first) + ": " +
               event);
}

}  // namespace btl_rdma::cpc
