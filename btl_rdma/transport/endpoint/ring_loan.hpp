#pragma once

#include <cstdint>

#include "btl_rdma/transport/endpoint/rc_connection.hpp"
#include "btl_rdma/transport/flow/rx_window.hpp"
#include "btl_rdma/transport/queues/ring_table.hpp"

namespace btl_rdma {

// Decides when a peer is busy enough to be lent a ring and more credits, and finds the memory behind them. A
// peer that goes on using credits, as large frags do, gets still more. The RxWindow records what is lent.
class RingLoan {
  public:
    RingLoan(RingTable& rings, RxWindow& rx) : rings_(rings), rx_(rx) {}

    // Call this for each frag that used a credit.
    void on_credit_used(RcConnection& primary) {
        if (--credits_until_offer_ == 0) offer(primary);
    }
    // The body of the kGrant that tells the peer.
    [[nodiscard]] Grant grant(const RcConnection& primary) const;
    // Frees what is lent. Nothing may be able to land in the ring any more.
    void end(RcConnection& primary);

  private:
    static constexpr std::uint32_t kCreditsUsedByABusyPeer = 8;

    [[gnu::cold]] void offer(RcConnection& primary);
    // Posts the receive buffers for up to `wanted` credits, and returns how many credits are then backed.
    std::uint32_t back_credits(RcConnection& primary, std::uint32_t wanted);

    RingTable& rings_;
    RxWindow& rx_;
    std::uint32_t credits_until_offer_ = kCreditsUsedByABusyPeer;
};

}  // namespace btl_rdma
