#include <algorithm>

#include "btl_rdma/transport/channel.hpp"

namespace btl_rdma {
namespace {

constexpr std::uint32_t kIdleSecondsBeforeRevoking = 30;

}  // namespace

void Channel::set_contact(ContactSheet contact) {
    contact_ = std::move(contact);
    if (wants_connection()) ask_for_review();
    if (transfers_.has_waiting()) resume();
}

void Channel::ask_for_contact() {
    if (std::exchange(contact_is_asked_, true)) return;
    shared_.awaiting_modex.push_back(this);
    shared_.attention = true;
}

void Channel::attach(Lane& lane) {
    shared_.begin_handshake();
    if (!lane.carries_messages()) return rails_.push_back(&lane);
    inbox_.set_window(lane.base_window());
    peer_.has_connected = true;
    const std::lock_guard lock(shared_.tally_mutex);
    lane_ = &lane;
    connected_index_ = shared_.connected.size();
    shared_.connected.push_back(this);
}

void Channel::on_started(Lane& lane) {
    ++shared_.counters.connections;
    if (!std::exchange(has_ever_connected_, true) && peer_.name != shared_.settings.self)
        ++shared_.counters.peers;
    shared_.attention = true;
    shared_.end_handshake();
    shared_.on_link_started(lane);
    last_used_ = ++shared_.use_clock;
    if (lane.carries_messages()) {
        outbox_.connect(lane);
        connection_is_asked_ = false;
        if (std::exchange(is_recovering_, false)) ++shared_.counters.recoveries;
        // Its farewell on this very connection can have overtaken the end of the handshake.
        if (!peer_is_closing_) peer_has_left_ = false;
    }
    if (has_failed_) ask_for_review();
    resume();
}

void Channel::on_fault() {
    outbox_.forbid_quick_sends();
    ask_for_review();
}

void Channel::detach(Lane& lane) {
    const bool had_stripes = lane.sends().stripes_in_flight() > 0;
    if (!transfers_.take_back(lane) && !has_failed_) {
        condemn("the connection over " + lane.port().name() + " broke (" + lane.fault().describe() +
                ") with an atomic operation in flight, which may or may not have happened. "
                "With btl_rdma_atomics=emulated, atomics survive faults");
    }
    if (lane.is_started() && !is_closing_by_agreement()) note_loss(lane);
    rails_are_asked_ = false;
    if (lane.carries_messages()) return detach_message_lane();
    std::erase(rails_, &lane);
    if (lane_ == nullptr) return;
    if (had_stripes) return lane_->fail({Fault::Kind::kOtherRail});
    // Nothing is to be redone, so the other rails have taken over already.
    if (lane.is_started() && lane.fault().blames_link() && !lane_->fault()) ++shared_.counters.recoveries;
}

void Channel::detach_message_lane() {
    while (!rails_.empty()) {
        Lane& rail = *rails_.back();
        orphaned_links_.emplace_back(rail.key(), rail.ends().id);
        rail.stop();
    }
    if (is_closing_by_agreement()) {
        ++shared_.counters.connections_closed;
    } else if (lane_->is_started()) {
        is_recovering_ = true;
    }
    outbox_.disconnect();
    grant_.retire();
    inbox_.acknowledge();  // the next handshake does
    closing_ = Closing::kNo;
    peer_is_closing_ = must_release_ring_ = connection_is_asked_ = false;
    flush_to_ask_.reset();
    flush_heard_after_ = padding_due_ = 0;
    {
        const std::lock_guard lock(shared_.tally_mutex);
        add_tallies_to(shared_.counters);
        outbox_.tally() = inbox_.tally() = {};
        lane_ = nullptr;
        shared_.connected.back()->connected_index_ = connected_index_;
        shared_.connected[connected_index_] = shared_.connected.back();
        shared_.connected.pop_back();
    }
    if (has_failed_) fail_work();
    ask_for_review();
}

void Channel::add_tallies_to(Counters& counters) const {
    counters.by_port[lane_->port().index].add(snapshot_of(outbox_.tally()), snapshot_of(inbox_.tally()));
}

std::uint64_t Channel::progress_mark() const {
    return outbox_.acknowledged() + inbox_.received() + stripes_done_;
}

void Channel::note_loss(const Lane& lane) {
    if (lane.fault().blames_link()) shared_.on_link_lost(*this, lane.port(), lane.fault());
    const Clock::time_point now = Clock::now();
    if (trouble_.losses == 0 || trouble_.progress_mark != progress_mark()) {
        // A rail that has just failed is the reason for this loss, whatever got through since.
        const bool keeps_cause = trouble_.losses > 0 && lane.fault().kind == Fault::Kind::kOtherRail;
        trouble_ = {keeps_cause ? trouble_.fault : Fault{}, trouble_.port, 0, progress_mark(), now, now};
    }
    trouble_.latest = now;
    if (lane.carries_messages() || trouble_.losses == 0) ++trouble_.losses;
    if (lane.fault().kind == Fault::Kind::kOtherRail) return;
    if (!trouble_.fault || !lane.fault().is_vague()) {
        trouble_.fault = lane.fault();
        trouble_.port = &lane.port();
    }
}

bool Channel::has_undelivered_work() const {
    if (has_queued_work() || transfers_.has_stripes_in_flight()) return true;
    return !peer_has_left_ && (outbox_.has_unacknowledged_data() || !served_.is_idle());
}

// After a fault even a channel with nothing to send connects again: that is how a receiver finds a dead link.
bool Channel::wants_connection() const {
    if (has_failed_ || condemnation_ || (lane_ != nullptr && lane_->is_started())) return false;
    // The twin of a connection to oneself leaves the connecting to the other.
    if (peer_.name == shared_.settings.self) return false;
    return has_undelivered_work() || (is_recovering_ && !peer_has_left_);
}

void Channel::ask_for_review() {
    if (!std::exchange(review_is_due_, true)) shared_.ask_for_review(*this);
}

Channel::Wishes Channel::take_wishes() {
    review_is_due_ = false;
    Wishes wishes{std::exchange(orphaned_links_, {}), false, std::exchange(rails_are_due_, false)};
    wishes.no_rails = lane_ == nullptr && contact_ && contact_->has_several_rails();
    for (const Lane* rail : rails_) {
        if (rail->fault()) wishes.drops.emplace_back(rail->key(), rail->ends().id);
    }
    if (lane_ != nullptr && (lane_->fault() || closing_ == Closing::kAgreed || has_failed_)) {
        wishes.drops.emplace_back(lane_->key(), lane_->ends().id);
    }
    if (!wants_connection()) return wishes;
    connection_is_asked_ = true;
    wishes.connection = contact_.has_value();
    if (!contact_) ask_for_contact();
    return wishes;
}

void Channel::on_connect_failed(bool was_message_lane) {
    rails_are_asked_ = false;
    if (was_message_lane) connection_is_asked_ = is_recovering_ = contact_is_asked_ = false;
}

void Channel::on_port_down(const Port& port, const Fault& fault) {
    if (!is_recovering_ || trouble_.port != &port || !trouble_.fault.is_vague()) return;
    trouble_.fault = fault;
    shared_.on_link_lost(*this, port, fault);
}

bool Channel::tick(std::uint32_t seconds, std::uint32_t& probes_left) {
    if (!lane_->is_started()) return false;
    outbox_.collect();
    const std::uint64_t heard = outbox_.acknowledged() + inbox_.received();
    if (std::exchange(heard_at_tick_, heard) != heard) lane_->note_heard();
    const bool is_busy = std::exchange(received_at_tick_, inbox_.received()) != inbox_.received();
    idle_seconds_ = is_busy ? 0 : idle_seconds_ + seconds;
    if (is_busy) last_used_ = ++shared_.use_clock;
    // The sender keeps its buffers until it hears.
    if (!is_busy && inbox_.has_debt()) inbox_.hasten();
    if (grant_.is_granted() &&
        idle_seconds_ >= (shared_.rings_are_contended ? 1 : kIdleSecondsBeforeRevoking)) {
        take_back_grant();
    }
    const std::uint32_t probes_before = probes_left;
    lane_->check_life(seconds, probes_left);
    for (Lane* rail : rails_) {
        if (rail->sends().stripes_in_flight() == 0) rail->note_heard();
        rail->check_life(seconds, probes_left);
    }
    if (probes_left != probes_before || needs_service()) resume();
    return is_busy;
}

bool Channel::is_falling_silent(std::uint32_t seconds) const {
    const auto is_silent = [seconds](const Lane* lane) { return lane->is_falling_silent(seconds); };
    return is_silent(lane_) || std::ranges::any_of(rails_, is_silent);
}

bool Channel::shed_memory() {
    if (!is_open()) return is_closing();
    if (grant_.is_granted()) take_back_grant();
    const bool holds_packets = reclaim_packets() > 0 && shared_.has_grown_send_pools();
    // The flush also wakes a peer that is outside MPI.
    if (holds_packets || grant_.holds_memory()) ask_for_flush(0);
    return holds_packets || grant_.holds_memory();
}

void Channel::ask_for_flush(std::uint8_t receives) {
    outbox_.collect();
    if (!is_open() || flush_to_ask_ || outbox_.acknowledged() < flush_heard_after_) return;
    flush_to_ask_ = receives;
    resume();
}

// Receives that a queue pair holds itself come back only with its end.
void Channel::take_back_grant() {
    if (!lane_->has_own_receives()) {
        grant_.revoke();
    } else if (can_close()) {
        ask_to_close();
    }
}

bool Channel::is_open() const {
    return lane_ != nullptr && lane_->is_started() && !lane_->fault() && !is_closing() && !is_leaving_;
}

bool Channel::can_close() const {
    return is_open() && !has_queued_work() && !transfers_.has_stripes_in_flight() && served_.is_idle();
}

void Channel::ask_to_close() {
    closing_ = Closing::kToAsk;
    resume();
}

void Channel::leave() {
    is_leaving_ = true;
    resume();
}

void Channel::on_malformed_packet() {
    condemn("a malformed packet arrived over " + lane_->port().name() +
            ". Memory was overwritten on one of the hosts, or an adapter is faulty");
}

void Channel::condemn(std::string reason) {
    if (has_failed_ || condemnation_) return;
    condemnation_ = std::move(reason);
    if (lane_ != nullptr) lane_->fail({Fault::Kind::kOutOfSequence});
    ask_for_review();
}

void Channel::fail_work() {
    if (!std::exchange(has_failed_, true)) shared_.newly_failed.push_back(this);
    condemnation_.reset();
    shared_.attention = true;
    // Buffers stay the device's until the lanes have stopped.
    if (lane_ != nullptr) return;
    outbox_.fail_all();
    transfers_.fail_all();
    served_.fail_all();
}

}  // namespace btl_rdma
