// The two ends of a ring that a sender fills with RDMA writes and its receiver polls.
//
// A packet is never split: the one that reaches the end runs on into spare room, and the next starts at 0.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "btl_rdma/memory/memory.hpp"
#include "btl_rdma/transport/wire.hpp"

namespace btl_rdma {

class Channel;

// Whole cache lines, so that clearing one packet does not contend with the landing of the next.
constexpr std::uint32_t ring_stride(std::size_t length) {
    return static_cast<std::uint32_t>(round_up(length, 64));
}

class RingWriter {
  public:
    RingWriter() = default;
    RingWriter(std::uint64_t address, std::uint32_t key) : address_(address), key_(key), room_(kRingBytes) {}

    [[nodiscard]] bool exists() const { return address_ != 0; }
    [[nodiscard]] bool is_at(std::uint64_t address) const { return address_ == address; }
    [[nodiscard]] std::uint32_t key() const { return key_; }
    [[nodiscard]] std::uint32_t room() const { return room_; }
    [[nodiscard]] std::uint64_t next_address() const { return address_ + offset_; }

    // Returns what to `release` when the packet is acknowledged.
    std::uint32_t advance(std::size_t length) {
        const std::uint32_t span = std::min<std::uint32_t>(ring_stride(length), kRingBytes - offset_);
        offset_ += span;
        room_ -= span;
        return span;
    }
    // The same for a packet of one line, which cannot run on.
    void advance_one_line() {
        offset_ += ring_stride(1);
        room_ -= ring_stride(1);
    }
    void release(std::uint32_t span) {
        if (exists()) room_ += span;
    }

  private:
    std::uint64_t address_ = 0;
    std::uint32_t key_ = 0;
    std::uint16_t offset_ = 0;  // wraps with the ring
    static_assert(kRingBytes == 1 << 16);
    std::uint32_t room_ = 0;
};

struct RingReader {
    static constexpr std::size_t kBlockBytes = kRingBytes + kPacketBytes;

    alignas(64) static inline std::array<std::byte, 64> nothing{};  // so that an unused reader may be polled

    std::byte* slot = nothing.data();  // where the next packet lands
    std::byte* end = nullptr;
    Channel* channel = nullptr;
    std::unique_ptr<PinnedBlock> block;

    void advance(std::size_t length) {
        slot += ring_stride(length);
        if (slot >= end) [[unlikely]] {
            slot = end - kRingBytes;
            __asm__("");  // or the compiler computes that every time
        }
    }
};

// The rings that this process polls. They are few, so that polling does not grow with the job.
class RingTable {
  public:
    static constexpr std::size_t kCapacity = 16;

    RingTable() = default;
    RingTable(const RingTable&) = delete;
    RingTable& operator=(const RingTable&) = delete;

    RingReader* begin() { return readers_.data(); }
    RingReader* end() { return end_; }
    [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(end_ - readers_.data()); }

    RingReader* find(const Channel& channel) {
        RingReader* found =
            std::find_if(begin(), end(), [&](const RingReader& r) { return r.channel == &channel; });
        return found == end() ? nullptr : found;
    }
    void add(Channel& channel, std::unique_ptr<PinnedBlock> block) {
        std::byte* data = block->data;
        *end_++ = RingReader{data, data + kRingBytes, &channel, std::move(block)};
    }
    void remove(RingReader& reader) {
        std::swap(reader, *--end_);
        *end_ = RingReader{};
    }

  private:
    std::array<RingReader, kCapacity> readers_;
    RingReader* end_ = readers_.data();
};

}  // namespace btl_rdma
