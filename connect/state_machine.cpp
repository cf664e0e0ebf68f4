#include "connect/state_machine.hpp"

#include <algorithm>

namespace btl_rdma::cpc {
namespace {

// The least time-out for connecting. A user who sets btl_rdma_recovery_timeout to 0 still wants the first
// connection.
constexpr std::chrono::seconds kShortestTimeout{5};

}  // namespace

StateMachine::StateMachine(PeerName self, const ModexEntry& own, Clock::duration timeout, EventLoop& loop,
                           RouteMemory& routes, ConnectionOwner& owner, Log& log)
    : self_(self),
      token_(own.token),
      answer_token_(own.answer_token),
      timeout_(std::max<Clock::duration>(timeout, kShortestTimeout)),
      loop_(loop),
      routes_(routes),
      owner_(owner),
      log_(log),
      jitter_(own.token),
      queue_timer_(loop) {}

StateMachine::~StateMachine() {
    for (auto& [key, slot] : slots_) release(slot);
    // These come last, since each may block until its request has been answered.
    for (auto& [attempt, lingering] : lingering_) {
        lingering.attempt.reset();
        owner_.close(std::move(lingering.connection));
    }
}

void StateMachine::connect(const ConnectionKey& key, PathList path_list, Purpose purpose) {
    Slot& slot = slot_for(key);
    if (slot.phase == Phase::kStarted || slot.pending) return;
    slot.pending = std::make_unique<PendingConnect>(std::move(path_list), purpose, loop_);
    slot.pending->began = loop_.now();
    if (slot.phase == Phase::kIdle) return enqueue(slot);
    set_deadline(slot, timeout_);
}

bool StateMachine::is_connecting(const ConnectionKey& key) const {
    const auto found = slots_.find(key);
    return found != slots_.end() && (found->second.pending || found->second.phase != Phase::kIdle);
}

void StateMachine::note_traffic(const ConnectionKey& key, std::uint64_t connection_id) {
    Slot* slot = slot_with(key, connection_id);
    if (slot != nullptr && slot->phase == Phase::kProving) return complete(*slot);
    if (slot != nullptr && slot->phase == Phase::kAccepting) slot->attempt->note_traffic();
}

void StateMachine::drop(const ConnectionKey& key, std::uint64_t connection_id, bool has_failed) {
    Slot* const found = slot_with(key, connection_id);
    if (found == nullptr) return;
    Slot& slot = *found;
    if (has_failed && slot.phase == Phase::kProving)
        return fail_attempt(slot, AttemptError::kRouteDead,
                            "the handshake succeeded, but the first packet failed");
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
    if (found == slots_.end() || end_lingering(attempt)) return;
    Slot& slot = found->second;
    if (slot.pending && slot.pending->probe.get() == &attempt) return on_probe_ended(slot, cause);
    if (slot.attempt.get() != &attempt) return;
    if (slot.phase >= Phase::kResolving && slot.phase <= Phase::kProving)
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

StateMachine::Slot* StateMachine::slot_with(const ConnectionKey& key, std::uint64_t connection_id) {
    const auto found = slots_.find(key);
    if (found == slots_.end() || !found->second.connection || found->second.connection_id != connection_id)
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
    handshake.speed = encode_speed(port.megabits_per_second);
    handshake.private_data = slot.connection->local_private_data();
    return handshake;
}

void StateMachine::start_connection(Slot& slot) {
    slot.connection->start(slot.terms);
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
    if (slot.attempt && !slot.attempt->can_withdraw()) {
        // An iWARP adapter may take minutes to give up, and this thread must go on answering meanwhile.
        owner_.set_aside(*slot.connection);
        const Attempt* const attempt = slot.attempt.get();
        lingering_.emplace(attempt, Lingering{std::move(slot.connection), std::move(slot.attempt)});
    }
    slot.attempt.reset();
    if (slot.connection) owner_.close(std::move(slot.connection));
}

// False if the attempt is not one that lingers.
bool StateMachine::end_lingering(const Attempt& attempt) {
    const auto found = lingering_.find(&attempt);
    if (found == lingering_.end()) return false;
    if (!attempt.can_withdraw()) return true;
    std::unique_ptr<Connection> connection = std::move(found->second.connection);
    lingering_.erase(found);
    owner_.close(std::move(connection));
    return true;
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
