#pragma once

#include <cstdint>

#include "btl_rdma/transport/counters.hpp"
#include "btl_rdma/transport/packet_parser.hpp"
#include "btl_rdma/transport/ring.hpp"

namespace btl_rdma {

// What has come from a peer, and when to say so.
//
// Every packet adds to a debt, which any packet in the other direction settles. A packet's share is such that
// the debt passes its limit when the sender has used half of its ring, its window or its packets in flight.
class Inbox {
  public:
    [[nodiscard]] std::uint64_t received() const { return received_; }
    [[nodiscard]] bool expects(const PacketHeader& header) const {
        return header.sequence == static_cast<std::uint32_t>(received_);
    }
    [[nodiscard]] bool has_debt() const { return debt_ != 0; }
    [[nodiscard]] bool must_acknowledge() const { return debt_ > kDebtLimit; }
    PacketParser& parser() { return parser_; }
    Tally& tally() { return tally_; }

    // Call these once the packet's place is free for the next.
    void consumed_from_ring(std::size_t length) { consumed(ring_stride(length) + kRingSurcharge); }
    void consumed_receive() { consumed(receive_share_); }
    void hasten() { debt_ |= 2 * kDebtLimit; }
    std::uint64_t acknowledge() {
        debt_ = 0;
        return received_;
    }
    void set_window(std::uint32_t window) { receive_share_ = 2 * kDebtLimit / (window - 1); }

  private:
    static constexpr std::uint32_t kDebtLimit = kRingBytes / 2;
    static constexpr std::uint32_t kRingSurcharge = 448;
    static_assert(kDebtLimit / (ring_stride(kHeaderBytes) + kRingSurcharge) < kMaxPacketsInFlight / 2);

    void consumed(std::uint32_t share) {
        ++received_;
        debt_ += share;
    }

    std::uint64_t received_ = 0;
    std::uint32_t debt_ = 0;
    std::uint32_t receive_share_ = kDebtLimit;
    Tally tally_;  // on this connection
    PacketParser parser_;
};

}  // namespace btl_rdma
