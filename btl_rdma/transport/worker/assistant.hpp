#pragma once

#include <cstdint>

#include "btl_rdma/base/biased_lock.hpp"
#include "btl_rdma/transport/endpoint/peer.hpp"
#include "btl_rdma/transport/flow/message.hpp"
#include "btl_rdma/transport/rma/transfer.hpp"

namespace btl_rdma {

// The part of the transport's user that can work on the service thread, while the program is outside MPI.
// What it declines, by returning false, is reported by `progress` as usual, and so may be overtaken.
class Assistant {
  public:
    virtual bool on_message(Peer& peer, std::uint8_t tag, Bytes bytes) = 0;
    virtual bool on_sent(Outgoing& outgoing) = 0;
    virtual bool on_transferred(Transfer& transfer) = 0;
    // Follows those, and may call the members of Transport that take the proof.
    virtual void go_on(const ServiceGuard& proof) = 0;
    // Whether it waits for something that raises no event. The lock need not be held.
    [[nodiscard]] virtual bool is_busy() const = 0;

  protected:
    ~Assistant() = default;
};

}  // namespace btl_rdma
