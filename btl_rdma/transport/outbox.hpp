#pragma once

#include <cstdint>
#include <optional>

#include "btl_rdma/transport/copy.hpp"
#include "btl_rdma/transport/inbox.hpp"
#include "btl_rdma/transport/lane.hpp"
#include "btl_rdma/transport/tiny_packets.hpp"

namespace btl_rdma {

// Numbers the packets to a peer, spends credits on them, and keeps each until it is acknowledged.
class Outbox {
  public:
    enum class Class {
        kData,     // by ring or receive
        kControl,  // by receive
        kUrgent,   // by receive, with the last credit if need be, and wakes the peer's service thread
    };

    Outbox(Shared& shared, Inbox& inbox) : shared_(shared), inbox_(inbox) {}

    // A small message to a peer whose ring has room. Every other check was made ahead, by
    // `allow_quick_sends`.
    [[gnu::always_inline]] bool send_quickly(const Message& message, Shared& shared) {
        const std::size_t length = kHeaderBytes + message.size();
        if (length > kSmallPacketBytes || shared.small_packets.empty() || !take_quick_send()) return false;
        Packet* packet = shared.small_packets.take();
        fill_small(*packet, message);
        stamp(*packet);
        const RingSlot slot = place_in_ring(*packet, length, shared.counters);
        if (const int error = lane_->sends().write_quietly(slot.from, slot.to); error != 0) [[unlikely]] {
            lane_->fail({Fault::Kind::kRefusedPost, error});
        }
        return true;
    }
    // The same for a message that makes a tiny packet, after `take_quick_send`.
    [[gnu::always_inline]] void send_tiny(const Message& message, Inbox& inbox, Shared& shared) {
        Packet& packet = tiny_->at(sent_);
        number(packet, inbox);
        fill_small(packet, message);
        seal(packet.bytes(), kTinyPacketBytes);
        ++shared.counters.ring_packets_sent;
        if (const int error = write_tiny(packet); error != 0) [[unlikely]] {
            lane_->fail({Fault::Kind::kRefusedPost, error});
        }
    }
    [[gnu::always_inline]] bool take_quick_send() {
        if (--quick_sends_ >= 0) [[likely]] {
            return true;
        }
        quick_sends_ = 0;
        return false;
    }
    void allow_quick_sends();
    void forbid_quick_sends() { quick_sends_ = 0; }

    // The rest needs a lane that can send.
    bool send_now(SendQueue::Chain& chain, const Message& message);
    bool send_control(SendQueue::Chain& chain, PacketKind kind, Class packet_class, const Message& body = {});
    // Calls `fill(body, tag)` only if the packet can leave. That may change the tag.
    template <class Fill>
    bool send_packet(SendQueue::Chain& chain, PacketKind kind, std::uint8_t tag, std::size_t body_bytes,
                     Class packet_class, const Fill& fill) {
        const std::size_t length = kHeaderBytes + body_bytes;
        const Path way = way_for(length, packet_class);
        if (way == Path::kBlocked) return false;
        Packet* packet = shared_.take_packet(length);
        if (packet == nullptr) return false;
        fill(packet->body(), tag);
        describe(*packet, kind, tag, length);
        if (needs_prompt_acknowledgement(kind)) packet->header().kind |= kAcknowledgeNow;
        post(chain, *packet, way, packet_class == Class::kUrgent);
        return true;
    }
    // True once nothing is left to resend. Until then nothing else may be sent.
    bool resend(SendQueue::Chain& chain);
    void send_waiting(SendQueue::Chain& chain);

    void enqueue(Outgoing& outgoing) { waiting_.push_back(&outgoing); }
    void note_acknowledgement(const PacketHeader& header) { heard_acknowledged_ = header.acknowledged; }
    // Frees what has been acknowledged. That is put off until something runs short.
    void collect();

    Tally& tally() { return tally_; }
    [[nodiscard]] const Tally& tally() const { return tally_; }
    [[nodiscard]] std::uint64_t sent() const { return sent_; }
    [[nodiscard]] std::uint64_t acknowledged() const { return acknowledged_; }
    [[nodiscard]] bool has_waiting() const { return !waiting_.empty(); }
    [[nodiscard]] bool has_resends() const { return !to_resend_.empty(); }
    [[nodiscard]] bool has_unacknowledged_data() const;
    [[nodiscard]] bool has_ring() const { return ring_.exists(); }
    // While the peer asks for it, messages wait and other packets do not; see backpressure.hpp.
    [[nodiscard]] bool is_paused() const { return is_paused_; }
    void set_paused(bool is_paused) { is_paused_ = is_paused; }

    // False if the peer cannot mean it.
    bool accept(const Grant& grant);
    void give_up_grant();

    // False if the peer cannot have received that many.
    bool continue_from(const LaneGreeting& private_data);
    void connect(Lane& lane);
    void disconnect();
    void fail_all();

  private:
    struct RingSlot {
        LocalSpan from;
        RemoteSpan to;
    };
    enum class Path { kBlocked, kRing, kReceive };

    static void describe(Packet& packet, PacketKind kind, std::uint8_t tag, std::size_t length) {
        const Le32 word = description_word(kind, tag, length);
        std::memcpy(packet.bytes() + offsetof(PacketHeader, length), &word, sizeof word);
    }
    [[gnu::always_inline]] void fill_small(Packet& packet, const Message& message) {
        copy_small(packet.body(), message.head.data(), message.head.size());
        copy_small(packet.body() + message.head.size(), message.tail.data(), message.tail.size());
        describe(packet, PacketKind::kMessage, message.tag, kHeaderBytes + message.size());
        tally_.count(message.size());
    }
    void number(Packet& packet, Inbox& inbox) {
        packet.header().sequence = static_cast<std::uint32_t>(sent_++);
        packet.header().acknowledged = static_cast<std::uint32_t>(inbox.acknowledge());
    }
    void stamp(Packet& packet) {
        number(packet, inbox_);
        in_flight_.push_back(&packet);
    }
    [[gnu::always_inline]] RingSlot place_in_ring(Packet& packet, std::size_t length, Counters& counters) {
        seal(packet.bytes(), length);
        const RingSlot slot{{packet.bytes(), static_cast<std::uint32_t>(sealed_bytes(length)),
                             packet.keys->local[device_index_]},
                            {ring_.next_address(), ring_.key()}};
        packet.ring_span = ring_.advance(length);
        ++counters.ring_packets_sent;
        return slot;
    }

    [[gnu::always_inline]] int write_tiny(Packet& packet) {
#if BTL_RDMA_HAVE_WR_API
        if (ibv_qp_ex* const queue = tiny_writer_; queue != nullptr) [[likely]] {
            lane_->sends().count_quiet_write();
            ibv_wr_start(queue);
            ibv_wr_rdma_write(queue, ring_.key(), ring_.next_address());
            ring_.advance_one_line();
            ibv_wr_set_inline_data(queue, packet.bytes(), kTinyPacketBytes);
            return ibv_wr_complete(queue);
        }
#endif
        return write_tiny_plainly(packet);
    }
    [[gnu::noinline]] int write_tiny_plainly(Packet& packet);

    [[nodiscard]] Path way_for(std::size_t length, Class packet_class) const;
    void post(SendQueue::Chain& chain, Packet& packet, Path way, bool wakes_peer);
    void list_tiny_packets();
    bool send_piece(SendQueue::Chain& chain);
    bool send_batch(SendQueue::Chain& chain);

    std::int32_t quick_sends_ = 0;
    std::uint32_t heard_acknowledged_ = 0;
    std::uint8_t device_index_ = 0;
    std::uint64_t sent_ = 0;
    Tally tally_;  // on this connection
    RingWriter ring_;
    Fifo<Packet> in_flight_;           // the gaps in its numbers are tiny packets
    std::optional<TinyPackets> tiny_;  // while there is a ring, and until they are acknowledged
    ibv_qp_ex* tiny_writer_ = nullptr;
    Lane* lane_ = nullptr;
    Shared& shared_;
    Inbox& inbox_;

    std::uint64_t acknowledged_ = 0;
    std::uint64_t last_acknowledgement_word_ = 0;
    std::uint32_t window_ = 0;
    std::uint32_t base_window_ = 0;
    std::uint32_t receives_used_ = 0;
    std::uint32_t tag_seal_ = 0;
    bool is_paused_ = false;
    // Unacknowledged packets of the last connection that need no resending. The peer may have counted them.
    std::uint32_t forgotten_ = 0;
    Fifo<Packet> to_resend_;
    Fifo<Outgoing> waiting_;
};

}  // namespace btl_rdma
