// The verbs objects of btl-rdma-check: a queue pair with a completion queue of its own, and registered
// memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "btl_rdma/fabric/port.hpp"
#include "connect/settings.hpp"

namespace btl_rdma::tools {

// Zeroed words that a peer may read and write.
class Region {
  public:
    // Throws Error.
    Region(const Port& port, std::size_t words);

    std::span<std::uint64_t> words() { return words_; }
    [[nodiscard]] std::uint64_t address() const { return reinterpret_cast<std::uintptr_t>(words_.data()); }
    [[nodiscard]] std::uint32_t remote_key() const { return registration_->rkey; }
    [[nodiscard]] ibv_sge entry(std::size_t first_word, std::size_t count) const {
        return {address() + 8 * first_word, static_cast<std::uint32_t>(8 * count), registration_->lkey};
    }

  private:
    std::vector<std::uint64_t> words_;
    MemoryRegion registration_;
};

struct QueueShape {
    ibv_qp_type type = IBV_QPT_RC;
    std::uint32_t sends = 16;
    std::uint32_t receives = 1;
    std::uint32_t segments = 1;
};

// The address of the other end's queue pair, for connecting without a connector.
struct Destination {
    std::uint32_t queue_pair;
    Gid gid;
    std::uint16_t lid;
    ibv_mtu mtu;
    std::uint8_t read_depth;
};

// All members throw Error.
class CheckQp {
  public:
    CheckQp(const Port& port, const QueueShape& shape);

    ibv_qp* queue_pair() { return queue_pair_.get(); }
    // This end's address, for the peer's `connect_by_hand`. `address` is an index into the port's addresses.
    [[nodiscard]] Destination destination(std::size_t address) const;
    // Moves the queue pair to RTS without a connector, which iWARP does not allow. An unreliable queue pair
    // gets no resources for reads.
    void connect_by_hand(const Destination& peer, std::size_t address, bool has_global_route,
                         const ConnectSettings& settings);
    // Moves the queue pair to ERROR, so that no more data lands or leaves.
    void stop() noexcept;

    void post(ibv_send_wr request, std::span<ibv_sge> entries);
    void post_receive(std::uint64_t id, ibv_sge entry);
    // Takes one completion, or returns false if there is none. A completion with an error throws.
    bool poll(ibv_wc& completion);

    std::uint8_t agreed_read_depth = 0;  // as agreed in a connector's handshake

  private:
    const Port& port_;
    CompletionQueue completions_;
    QueuePair queue_pair_;
};

}  // namespace btl_rdma::tools
