#pragma once

#include <cstddef>
#include <cstdint>

#include "btl_rdma/transport/flow/backpressure.hpp"
#include "btl_rdma/transport/flow/credits.hpp"
#include "btl_rdma/transport/flow/ring.hpp"

namespace btl_rdma {

// The receiving half of the flow control from one peer, and the one owner of the credits granted to it. It
// counts the frags that have been consumed, across connections, and says when the peer must hear that count.
//
// Each frag has a cost, in bytes of the ring, and an acknowledgement is due when the frags since the last one
// have cost more than half of the ring. The costs are set so that this also happens when the sender has used
// half of its credits, or a third of the frags that it may have in flight.
class RxWindow {
  public:
    // The life of the ring and the further credits that are lent to a busy peer.
    enum class Loan : std::uint8_t { kNone, kToGrant, kGranted, kToRevoke, kRevoked };

    [[nodiscard]] std::uint64_t received() const { return received_; }
    [[nodiscard]] bool expects(const FragHeader& header) const {
        return header.sequence == static_cast<std::uint32_t>(received_);
    }
    // Call one of these for each frag, once its place is free for the next.
    void consumed_from_ring(std::size_t length) { consumed(sealed_bytes(length) + kRingFragCost); }
    void consumed_receive_buffer() { consumed(credit_cost_); }

    [[nodiscard]] bool has_unacknowledged() const { return cost_until_ack_ != kAckThreshold; }
    [[nodiscard]] bool must_acknowledge() const { return cost_until_ack_ < 0; }
    void force_ack() { cost_until_ack_ = -1; }
    // Returns the count, which the caller must send.
    std::uint64_t acknowledge() {
        cost_until_ack_ = kAckThreshold;
        return received_;
    }
    Backpressure& backpressure() { return backpressure_; }
    [[nodiscard]] const Backpressure& backpressure() const { return backpressure_; }

    // Begins a connection, on which the peer has `base_credits`. Returns this end's part of the handshake
    // that concerns flow control, which acknowledges everything and tells of any pause.
    struct Resync {
        std::uint64_t received;
        std::uint32_t credits;
        bool is_paused;
    };
    Resync resync(std::uint32_t base_credits) {
        base_credits_ = base_credits;
        end_loan();
        backpressure_.note_told(0);
        return {acknowledge(), base_credits, backpressure_.is_wanted()};
    }

    [[nodiscard]] std::uint32_t credits() const { return credits_; }
    [[nodiscard]] std::uint32_t lent_credits() const { return credits_ - base_credits_; }
    [[nodiscard]] Loan loan() const { return loan_; }
    // Whether a kGrant or a kRevoke is to be sent.
    [[nodiscard]] bool has_loan_news() const { return loan_ == Loan::kToGrant || loan_ == Loan::kToRevoke; }

    // The caller has a ring for the peer, and a receive buffer for each of the `credits`.
    void grant(std::uint32_t credits) {
        credits_ = credits;
        loan_ = Loan::kToGrant;
    }
    void revoke() { loan_ = Loan::kToRevoke; }
    void on_loan_news_sent() {
        loan_ = loan_ == Loan::kToGrant ? Loan::kGranted : Loan::kRevoked;
        set_credit_cost();
    }
    // The peer has given the loan back, or the connection has ended.
    void end_loan() {
        loan_ = Loan::kNone;
        credits_ = base_credits_;
        set_credit_cost();
    }

  private:
    static constexpr std::int32_t kAckThreshold = kRingBytes / 2;
    // Small frags would reach the limit on frags in flight long before they fill the ring, so each frag in
    // the ring costs this much besides its bytes. The smallest then costs 512, and 64 of them reach the
    // threshold.
    static constexpr std::uint32_t kRingFragCost = 448;
    static_assert(kAckThreshold / (sealed_bytes(kHeaderBytes) + kRingFragCost) < kMaxFragsInFlight / 2);

    void consumed(std::uint32_t cost) {
        ++received_;
        cost_until_ack_ -= static_cast<std::int32_t>(cost);
    }
    void set_credit_cost() { credit_cost_ = 2 * kAckThreshold / (credits_ - 1); }

    std::uint64_t received_ = 0;
    std::int32_t cost_until_ack_ = kAckThreshold;
    std::uint32_t credit_cost_ = kAckThreshold;
    std::uint32_t base_credits_ = kCreditsPrivateRq;
    std::uint32_t credits_ = kCreditsPrivateRq;
    Loan loan_ = Loan::kNone;
    Backpressure backpressure_;
};

}  // namespace btl_rdma
