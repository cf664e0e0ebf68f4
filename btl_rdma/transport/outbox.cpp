#include "btl_rdma/transport/outbox.hpp"

#include <algorithm>

#include "btl_rdma/transport/ack_word.hpp"

namespace btl_rdma {
namespace {

// Above this, sealing and clearing a packet costs more than a receive does.
constexpr std::size_t kRingPreferredBytes = 1024 + 64;
// The rest is for urgent packets.
constexpr std::uint32_t kMaxOrdinaryInFlight = kMaxPacketsInFlight - 2;

bool is_valid_window(std::uint32_t window) {
    return window >= kBackedWindow && window <= kMaxOrdinaryInFlight / 2;
}

bool outlives_connection(Packet& packet) { return packet.header().plain_kind() < PacketKind::kNothing; }

bool has_data(const Fifo<Packet>& packets) {
    for (Packet* packet = packets.front(); packet != nullptr; packet = packet->next) {
        if (outlives_connection(*packet)) return true;
    }
    return false;
}

std::uint64_t length_of(const Fifo<Packet>& packets) {
    std::uint64_t length = 0;
    for (const Packet* packet = packets.front(); packet != nullptr; packet = packet->next) ++length;
    return length;
}

void copy_part(std::byte* to, const Message& message, std::size_t offset, std::size_t size) {
    if (offset < message.head.size()) {
        const std::size_t from_head = std::min(size, message.head.size() - offset);
        std::memcpy(to, message.head.data() + offset, from_head);
        to += from_head;
        offset += from_head;
        size -= from_head;
    }
    if (size > 0) std::memcpy(to, message.tail.data() + (offset - message.head.size()), size);
}

}  // namespace

void Outbox::allow_quick_sends() {
    quick_sends_ = 0;
    const auto in_flight = static_cast<std::uint32_t>(sent_ - acknowledged_);
    if (!ring_.exists() || !tiny_ || is_paused_ || has_waiting() || has_resends() ||
        in_flight >= kMaxOrdinaryInFlight)
        return;
    quick_sends_ =
        static_cast<std::int32_t>(std::min({lane_->sends().quiet_posts(), kMaxOrdinaryInFlight - in_flight,
                                            ring_.room() / ring_stride(kSmallPacketBytes)}));
}

int Outbox::write_tiny_plainly(Packet& packet) {
    const RemoteSpan slot{ring_.next_address(), ring_.key()};
    ring_.advance_one_line();
    return lane_->sends().write_quietly({packet.bytes(), kTinyPacketBytes, packet.keys->local[device_index_]},
                                        slot);
}

Outbox::Path Outbox::way_for(std::size_t length, Class packet_class) const {
    const bool is_urgent = packet_class == Class::kUrgent;
    if (!lane_->sends().has_room_for(1)) return Path::kBlocked;
    if (sent_ - acknowledged_ >= (is_urgent ? kMaxPacketsInFlight : kMaxOrdinaryInFlight))
        return Path::kBlocked;
    const bool has_credit = receives_used_ + (is_urgent ? 0 : 1) < window_;
    const bool fits_ring = packet_class == Class::kData && ring_.room() >= ring_stride(length);
    if (fits_ring && (length <= kRingPreferredBytes || !has_credit)) return Path::kRing;
    return has_credit ? Path::kReceive : Path::kBlocked;
}

void Outbox::post(SendQueue::Chain& chain, Packet& packet, Path way, bool wakes_peer) {
    PacketHeader& header = packet.header();
    if (shared_.short_of_packets) header.kind |= kAcknowledgeNow;
    stamp(packet);
    if (way == Path::kRing) {
        const RingSlot slot = place_in_ring(packet, header.length, shared_.counters);
        chain.add(IBV_WR_RDMA_WRITE, slot.from, slot.to);
        return;
    }
    header.seal = tag_seal_;
    packet.ring_span = 0;
    ++receives_used_;
    ibv_send_wr& request =
        chain.add(IBV_WR_SEND, {&header, header.length, packet.keys->local[device_index_]}, {});
    if (wakes_peer) request.send_flags |= IBV_SEND_SOLICITED;
}

bool Outbox::send_now(SendQueue::Chain& chain, const Message& message) {
    return message.size() <= kMaxBodyBytes &&
           send_packet(chain, PacketKind::kMessage, message.tag, message.size(), Class::kData,
                       [&](std::byte* body, std::uint8_t& /*tag*/) {
                           copy_part(body, message, 0, message.size());
                           tally_.count(message.size());
                       });
}

bool Outbox::send_control(SendQueue::Chain& chain, PacketKind kind, Class packet_class, const Message& body) {
    return send_packet(chain, kind, body.tag, body.size(), packet_class,
                       [&](std::byte* to, std::uint8_t& /*tag*/) { copy_part(to, body, 0, body.size()); });
}

bool Outbox::resend(SendQueue::Chain& chain) {
    while (has_resends()) {
        if (way_for(to_resend_.front()->header().length, Class::kControl) == Path::kBlocked) return false;
        ++shared_.use_clock;
        // Both ends may be outside MPI.
        post(chain, *to_resend_.pop_front(), Path::kReceive, true);
    }
    return true;
}

void Outbox::send_waiting(SendQueue::Chain& chain) {
    while (has_waiting() && !is_paused_) {
        const Outgoing& first = *waiting_.front();
        const std::size_t size = first.message.size();
        if (size > kMaxBodyBytes) {
            if (!send_piece(chain)) return;
        } else if (first.next != nullptr && record_bytes(size) + record_bytes(first.next->message.size()) <=
                                                kPieceBytes - kHeaderBytes) {
            if (!send_batch(chain)) return;
        } else {
            if (!send_now(chain, first.message)) return;
            shared_.finish(*waiting_.pop_front());
        }
    }
}

bool Outbox::send_piece(SendQueue::Chain& chain) {
    Outgoing& outgoing = *waiting_.front();
    const Message& message = outgoing.message;
    const std::size_t left = message.size() - outgoing.bytes_taken;
    const bool is_last = left <= kMaxBodyBytes;
    const std::size_t size = is_last ? left : kPieceBytes - kHeaderBytes;
    if (!send_packet(chain, is_last ? PacketKind::kLastPiece : PacketKind::kPiece, message.tag, size,
                     Class::kData, [&](std::byte* body, std::uint8_t& /*tag*/) {
                         copy_part(body, message, outgoing.bytes_taken, size);
                     })) {
        return false;
    }
    outgoing.bytes_taken += static_cast<std::uint32_t>(size);
    if (is_last) {
        tally_.count(message.size());
        shared_.finish(*waiting_.pop_front());
    }
    return true;
}

bool Outbox::send_batch(SendQueue::Chain& chain) {
    // Or the walk below would be repeated on every poll.
    if (way_for(kPieceBytes, Class::kData) == Path::kBlocked) return false;
    std::size_t size = 0;
    const Outgoing* end = waiting_.front();
    for (; end != nullptr && size + record_bytes(end->message.size()) <= kPieceBytes - kHeaderBytes;
         end = end->next) {
        size += record_bytes(end->message.size());
    }
    return send_packet(
        chain, PacketKind::kBatch, 0, size, Class::kData, [&](std::byte* to, std::uint8_t& /*tag*/) {
            while (waiting_.front() != end) {
                Outgoing& outgoing = *waiting_.pop_front();
                const Message& message = outgoing.message;
                const RecordHeader record{static_cast<std::uint16_t>(message.size()), message.tag, {}};
                std::memcpy(to, &record, sizeof record);
                copy_small(to + sizeof record, message.head.data(), message.head.size());
                copy_small(to + sizeof record + message.head.size(), message.tail.data(),
                           message.tail.size());
                to += record_bytes(message.size());
                tally_.count(message.size());
                ++shared_.counters.messages_packed;
                shared_.finish(outgoing);
            }
        });
}

void Outbox::collect() {
    if (lane_ == nullptr) return;
    // A count that the mailbox has overtaken wraps round to more than is in flight.
    const std::uint32_t advance = heard_acknowledged_ - static_cast<std::uint32_t>(acknowledged_);
    std::uint64_t count = advance <= sent_ - acknowledged_ ? acknowledged_ + advance : acknowledged_;
    if (const std::uint64_t word = lane_->acknowledgement_word(); word != last_acknowledgement_word_) {
        last_acknowledgement_word_ = word;
        count = decode_ack(word, count, sent_);
    }
    heard_acknowledged_ = static_cast<std::uint32_t>(count);
    const auto first = static_cast<std::uint32_t>(std::exchange(acknowledged_, count));
    const std::uint32_t packets = heard_acknowledged_ - first;
    std::uint32_t ring_bytes = packets * ring_stride(kTinyPacketBytes);
    while (!in_flight_.empty() && in_flight_.front()->header().sequence - first < packets) {
        Packet* packet = in_flight_.pop_front();
        if (packet->ring_span == 0) --receives_used_;
        ring_bytes += packet->ring_span - ring_stride(kTinyPacketBytes);
        PacketPool::give_back(packet);
    }
    ring_.release(ring_bytes);
    if (!ring_.exists() && sent_ == acknowledged_ && !has_resends()) tiny_.reset();
}

bool Outbox::has_unacknowledged_data() const {
    return has_data(to_resend_) || has_data(in_flight_) || length_of(in_flight_) < sent_ - acknowledged_;
}

void Outbox::list_tiny_packets() {
    Fifo<Packet> others;
    others.prepend(in_flight_);
    for (std::uint64_t sequence = acknowledged_; sequence < sent_; ++sequence) {
        const bool is_listed =
            !others.empty() && others.front()->header().sequence == static_cast<std::uint32_t>(sequence);
        in_flight_.push_back(is_listed ? others.pop_front() : &tiny_->at(sequence));
    }
}

bool Outbox::accept(const Grant& grant) {
    if (!is_valid_window(grant.window) || grant.ring_address == 0) return false;
    if (ring_.exists()) {
        // A second grant only widens the window.
        return ring_.is_at(grant.ring_address) && std::exchange(window_, grant.window) <= grant.window;
    }
    collect();  // the grant acknowledges all that went into an earlier ring
    ring_ = RingWriter(grant.ring_address, grant.ring_key);
    window_ = grant.window;
    if (tiny_) return true;
    if (auto block = TinyPackets::allocate(shared_.memory)) tiny_.emplace(shared_.memory, std::move(block));
    return true;
}

void Outbox::give_up_grant() {
    ring_ = {};
    window_ = base_window_;
    quick_sends_ = 0;
}

bool Outbox::continue_from(const LaneGreeting& private_data) {
    const std::uint64_t received = private_data.received;
    const std::uint64_t unconfirmed = forgotten_ + length_of(to_resend_);
    if (!is_valid_window(private_data.window) || received - acknowledged_ > unconfirmed) return false;
    for (; acknowledged_ < received; ++acknowledged_) {
        if (has_resends()) {
            PacketPool::give_back(to_resend_.pop_front());
        } else {
            --forgotten_;
        }
    }
    sent_ = acknowledged_;
    heard_acknowledged_ = static_cast<std::uint32_t>(acknowledged_);
    window_ = base_window_ = private_data.window;
    is_paused_ = private_data.is_paused != 0;
    tag_seal_ = seal_of_tag(private_data.connection_tag);
    return true;
}

void Outbox::connect(Lane& lane) {
    lane_ = &lane;
    device_index_ = lane.device_index();
    tiny_writer_ = lane.sends().inline_writer(kTinyPacketBytes);
    last_acknowledgement_word_ = 0;
    forgotten_ = 0;
}

void Outbox::disconnect() {
    collect();
    list_tiny_packets();
    give_up_grant();
    lane_ = nullptr;
    receives_used_ = 0;
    sent_ = acknowledged_;
    to_resend_.prepend(in_flight_);
    if (!has_data(to_resend_)) {
        for (; has_resends(); ++forgotten_) PacketPool::give_back(to_resend_.pop_front());
    }
    for (Packet* packet = to_resend_.front(); packet != nullptr; packet = packet->next) {
        if (!outlives_connection(*packet)) describe(*packet, PacketKind::kNothing, 0, kHeaderBytes);
    }
    if (!has_resends()) tiny_.reset();
}

void Outbox::fail_all() {
    while (has_resends()) PacketPool::give_back(to_resend_.pop_front());
    while (has_waiting()) {
        waiting_.front()->failed = true;
        shared_.finish(*waiting_.pop_front());
    }
}

}  // namespace btl_rdma
