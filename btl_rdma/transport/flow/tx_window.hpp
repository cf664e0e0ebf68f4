#pragma once

#include <cstddef>
#include <cstdint>

#include "btl_rdma/base/fifo.hpp"
#include "btl_rdma/transport/flow/frag.hpp"
#include "btl_rdma/transport/flow/ring.hpp"
#include "btl_rdma/transport/wire/private_data.hpp"
#include "btl_rdma/transport/wire/seal.hpp"

namespace btl_rdma {

enum class FragClass : std::uint8_t {
    kData,     // may go through the ring
    kControl,  // takes a credit
    kUrgent,   // may take the last credit, and wakes the peer's service thread
};

// The sending half of the flow control towards one peer, and the one owner of the credits and the ring that
// the peer has granted. It numbers the frags, and keeps each until it is acknowledged, across connections.
class TxWindow {
  public:
    enum class Target : std::uint8_t { kNone, kRing, kReceiveBuffer };

    // For a longer frag, sealing it and clearing its place in the ring cost more than a receive does.
    static constexpr std::size_t kRingPreferredBytes = 5 * kLineBytes;

    [[nodiscard]] std::uint64_t sent() const { return sent_; }
    [[nodiscard]] std::uint64_t acknowledged() const { return acknowledged_; }
    [[nodiscard]] std::uint64_t in_flight() const { return sent_ - acknowledged_; }
    [[nodiscard]] bool has_unacknowledged_data() const;
    [[nodiscard]] const RingWriter& ring() const { return ring_; }
    // While the peer asks for it, messages wait and other frags do not. backpressure.hpp says why.
    [[nodiscard]] bool is_paused() const { return is_paused_; }
    void set_paused(bool is_paused) { is_paused_ = is_paused; }

    // Where a frag may go now, or kNone if it must wait for an acknowledgement.
    [[nodiscard]] Target target_for(std::size_t length, FragClass frag_class) const;
    // How many more messages may go, each with room in the ring or a credit, before `target_for` must be
    // asked.
    [[nodiscard]] std::uint32_t sends_allowed() const;
    // The last credit is kept for an urgent frag.
    [[nodiscard]] bool has_ordinary_credit() const { return credits_used_ + 1 < credits_; }

    // Each of these numbers a frag that has been filled, and keeps it. The caller then posts it. `consumed`
    // is the acknowledgement that rides on it. The first returns where in the ring the frag must land.
    // `IsStraight` is for up to kRingPreferredBytes, and needs RingWriter::has_straight_room_for.
    template <bool IsStraight = false>
    [[gnu::always_inline]] std::uint64_t commit_to_ring(Frag& frag, std::size_t length,
                                                        std::uint64_t consumed) {
        number(frag, consumed);
        if constexpr (!IsStraight) is_plain_run_ = is_plain_run_ && length <= kRingPreferredBytes;
        const std::uint64_t address = ring_.next_address();
        frag.cost = IsStraight ? ring_.advance_straight(length) : ring_.advance(length);
        seal(frag.bytes(), length);
        return address;
    }
    [[gnu::always_inline]] void commit_to_receive_buffer(Frag& frag, std::uint64_t consumed) {
        number(frag, consumed);
        frag.header().seal = tag_seal_;
        frag.cost = kCreditCost;
        ++credits_used_;
        is_plain_run_ = false;
    }

    // Notes the acknowledgement that rides on a frag from the peer.
    void note_acknowledgement(const FragHeader& header) { heard_acknowledged_ = header.acknowledged; }
    // Frees the frags, credits and ring space that have been acknowledged. Sends put this off until
    // something runs short.
    void reclaim();

    // False if the grant is one that no peer can mean.
    bool accept(const Grant& grant);
    void give_up_grant();

    // Recovery. When a connection ends, `requeue` turns the frags in flight into resends. The next handshake
    // calls `resync`, which drops those that the peer has consumed, and returns false if it cannot have
    // consumed that many. After `start`, the resends must leave before any new frag.
    void requeue();
    bool resync(const PrimaryPrivateData& peer);
    // `slot` is where the peer writes its acknowledgements. It must last until `requeue`.
    void start(const CreditSlot& slot);
    [[nodiscard]] Frag* next_resend() const { return to_resend_.front(); }
    Frag& take_resend() { return *to_resend_.pop_front(); }
    void discard_resends();

  private:
    // Spans in the ring add up to less, so one sum of costs gives both the bytes and the credits.
    static constexpr std::uint32_t kCreditCost = 1 << 24;
    static_assert(kMaxFragsInFlight <= UINT32_MAX / kCreditCost);

    void release_oldest(std::uint64_t count);
    void number(Frag& frag, std::uint64_t consumed) {
        in_flight_.push_back(&frag);
        frag.header().sequence = static_cast<std::uint32_t>(sent_++);
        frag.header().acknowledged = static_cast<std::uint32_t>(consumed);
    }

    std::uint64_t sent_ = 0;
    RingWriter ring_;
    Fifo<Frag> in_flight_;
    std::uint32_t heard_acknowledged_ = 0;

    std::uint32_t credits_ = 0;
    std::uint32_t base_credits_ = 0;
    std::uint32_t credits_used_ = 0;
    std::uint32_t tag_seal_ = 0;
    // So many frags of the last connection are unacknowledged but need no resending, since they concerned
    // only that connection. The peer may have counted them.
    std::uint32_t dropped_ = 0;
    bool is_paused_ = false;
    // Whether all frags in flight are short ones in the ring, which come from one pool.
    bool is_plain_run_ = true;
    std::uint64_t acknowledged_ = 0;
    const CreditSlot* credit_slot_ = nullptr;  // null between connections
    std::uint64_t last_ack_word_ = 0;
    Fifo<Frag> to_resend_;
};

}  // namespace btl_rdma
