// The two ends of a ring, which a sender fills with RDMA writes and its receiver polls.
//
// A frag is never split: the one that reaches the end runs on into spare room, and the next starts at 0.
#pragma once

#include <cstddef>
#include <cstdint>

#include "btl_rdma/transport/wire/frag_format.hpp"

namespace btl_rdma {

// A ring with its spare room.
constexpr std::size_t kRingBlockBytes = kRingBytes + kFragBytes;

// Frags take whole cache lines, so that clearing one does not contend with the landing of the next.
constexpr std::uint32_t ring_stride(std::size_t length) {
    return static_cast<std::uint32_t>(round_up(length, 64));
}

class RingWriter {
  public:
    RingWriter() = default;
    RingWriter(std::uint64_t address, std::uint32_t rkey)
        : address_(address), rkey_(rkey), room_(kRingBytes) {}

    [[nodiscard]] bool exists() const { return address_ != 0; }
    [[nodiscard]] bool is_at(std::uint64_t address) const { return address_ == address; }
    [[nodiscard]] std::uint32_t rkey() const { return rkey_; }
    [[nodiscard]] bool has_room_for(std::size_t length) const { return room_ >= ring_stride(length); }
    [[nodiscard]] std::uint64_t next_address() const { return address_ + offset_; }

    // Returns the span to `release` when the frag is acknowledged.
    std::uint32_t advance(std::size_t length) {
        std::uint32_t span = ring_stride(length);
        if (offset_ + span > kRingBytes) [[unlikely]] {
            span = kRingBytes - offset_;
        }
        offset_ += span;
        room_ -= span;
        return span;
    }
    void release(std::uint32_t span) {
        if (exists()) room_ += span;
    }

  private:
    static_assert(kRingBytes == 1 << 16, "the offset wraps with the ring");

    std::uint64_t address_ = 0;
    std::uint32_t rkey_ = 0;
    std::uint16_t offset_ = 0;
    std::uint32_t room_ = 0;
};

class RingReader {
  public:
    RingReader() = default;
    explicit RingReader(std::byte* block) : next_(block), begin_(block), end_(block + kRingBytes) {}

    // Where the next frag lands.
    [[nodiscard]] std::byte* next() const { return next_; }

    void advance(std::size_t length) {
        next_ += ring_stride(length);
        if (next_ >= end_) next_ = begin_;
    }

  private:
    std::byte* next_ = nullptr;
    std::byte* begin_ = nullptr;
    std::byte* end_ = nullptr;
};

}  // namespace btl_rdma
