#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "btl_rdma/transport/queues/receive_queue.hpp"

namespace btl_rdma {

// A device's SRQ, and how many buffers it holds.
//
// Where a send that finds no buffer is retried, all peers draw on one small stock. When that runs low, the
// stock grows to a buffer for every credit, and it shrinks again once that has not been needed for a while.
// Elsewhere such a send would end the connection, so each credit always has a buffer behind it.
class SharedReceives {
  public:
    // Null if the device has no SRQ, or only one that is too small.
    static std::unique_ptr<SharedReceives> create(const Device& device, Memory& memory,
                                                  std::uint32_t expected_peers);

    [[nodiscard]] ibv_srq* handle() const { return handle_.get(); }
    [[nodiscard]] std::uint32_t capacity() const { return capacity_; }
    // Must come before any other use. `completions` is to take all that arrives. Throws Error.
    void attach(const CompletionPoller& completions, ReceivePools& buffers, std::uint8_t device);
    ReceiveQueue& queue() { return *queue_; }
    // How many buffers a peer may use before any are lent to it.
    [[nodiscard]] std::uint32_t base_credits() const;

    // Posts the buffers that are for no peer in particular, unless they are there. False if they cannot be
    // pinned now.
    bool stock();
    [[nodiscard]] bool is_stocked() const { return is_stocked_; }
    // False if the peer's buffers cannot be pinned.
    bool add_peer();
    void remove_peer();

    // The device has said that the stock is running low. False if it could not grow enough, so that only
    // polling keeps the senders going.
    bool on_limit_reached();
    // Called `seconds` after the last time. Returns how many buffers the peers should use up, since a posted
    // buffer cannot be taken back; nothing unless the stock is shrinking.
    std::optional<std::uint32_t> on_tick(std::uint32_t seconds);
    void shrink();

  private:
    SharedReceives(const Device& device, Memory& memory, std::uint32_t capacity, std::uint32_t most_extra);

    bool grow();
    bool ask_for_event_below(std::uint32_t buffers);

    bool has_rnr_retry_;
    bool is_stocked_ = false;
    bool has_limit_event_ = false;
    bool is_in_demand_ = false;
    bool is_shrinking_ = false;
    std::uint32_t capacity_;
    std::uint32_t most_extra_;
    std::uint32_t extra_ = 0;  // the buffers that it has grown by
    std::uint32_t peers_ = 0;
    std::uint32_t quiet_seconds_ = 0;
    Memory::QueueCharge charge_;
    std::unique_ptr<ReceiveQueue> queue_;  // gives its buffers back, and so must outlive the handle
    SharedReceiveQueue handle_;
};

}  // namespace btl_rdma
