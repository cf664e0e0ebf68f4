#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "btl_rdma/transport/fifo.hpp"
#include "btl_rdma/transport/packet_pool.hpp"

namespace btl_rdma {

// Keeps a shared receive queue, or a queue pair's own, stocked with a promised number of buffers.
class ReceiveQueue {
  public:
    // A shared queue is refilled this many at a time, and so holds this many more than it has promised.
    static constexpr std::uint32_t kBatch = 16;

    ReceiveQueue(PacketPool& pool, std::uint8_t device, ibv_srq* shared, std::uint32_t capacity);
    ReceiveQueue(PacketPool& pool, std::uint8_t device, ibv_qp* own, std::uint32_t capacity);
    // The queue itself must be gone.
    ~ReceiveQueue();
    ReceiveQueue(const ReceiveQueue&) = delete;
    ReceiveQueue& operator=(const ReceiveQueue&) = delete;

    // Posts `count` more. False, with nothing promised, if the queue or pinned memory has no room.
    bool promise(std::uint32_t count);
    void withdraw(std::uint32_t count) { promised_ -= count; }
    // Takes back a buffer that has completed. False if the device refuses it.
    bool recycle(Packet* packet);

  private:
    bool post_spares();

    PacketPool& pool_;
    ibv_srq* shared_ = nullptr;
    ibv_qp* own_ = nullptr;
    std::uint8_t device_;
    std::uint32_t capacity_;
    std::uint32_t promised_ = 0;
    std::uint32_t held_ = 0;  // posted, spare or being read
    std::uint32_t spare_count_ = 0;
    Fifo<Packet> spares_;
    Fifo<Packet> posted_;  // of an own queue, which may be destroyed without completing them
};

}  // namespace btl_rdma
