#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "btl_rdma/memory/memory.hpp"
#include "btl_rdma/transport/wire.hpp"

namespace btl_rdma {

class PacketPool;

// A pinned buffer. Its bytes follow it.
struct alignas(32) Packet {
    Packet* next;
    const Keys* keys;
    PacketPool* pool;
    std::uint32_t ring_span;  // what it occupies in the peer's ring; 0 if it used a receive

    std::byte* bytes() { return reinterpret_cast<std::byte*>(this + 1); }
    std::byte* body() { return bytes() + kHeaderBytes; }
    PacketHeader& header() { return *reinterpret_cast<PacketHeader*>(bytes()); }
};

// Buffers of one size, pinned a slab at a time and kept until the end.
class PacketPool {
  public:
    struct Shape {
        std::size_t packet_bytes;
        std::size_t per_slab;
        unsigned access;
    };

    PacketPool(Memory& memory, const Shape& shape) : memory_(memory), shape_(shape) {}

    [[nodiscard]] bool empty() const { return free_ == nullptr; }
    [[nodiscard]] bool has(std::size_t count) const;
    [[nodiscard]] std::size_t capacity() const { return slabs_.size() * shape_.per_slab; }
    [[nodiscard]] std::size_t slab_bytes() const { return stride() * shape_.per_slab; }
    // False if no more can be pinned.
    [[gnu::cold]] bool grow() noexcept;

    Packet* take() {
        Packet* packet = free_;
        free_ = packet->next;
        return packet;
    }
    static void give_back(Packet* packet) {
        packet->next = packet->pool->free_;
        packet->pool->free_ = packet;
    }

  private:
    [[nodiscard]] std::size_t stride() const { return round_up(sizeof(Packet) + shape_.packet_bytes, 64); }

    Packet* free_ = nullptr;
    Memory& memory_;
    Shape shape_;
    std::vector<std::unique_ptr<PinnedBlock>> slabs_;
};

}  // namespace btl_rdma
