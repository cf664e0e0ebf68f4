// The two ends of a ring, which a sender fills with RDMA writes and its receiver polls.
//
// A frag is never split: the one that reaches the end runs on into spare room, and the next starts at 0.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "btl_rdma/transport/wire/seal.hpp"

namespace btl_rdma {

// A ring with its spare room.
constexpr std::size_t kRingBlockBytes = kRingBytes + kFragBytes;

class RingWriter {
  public:
    RingWriter() = default;
    RingWriter(std::uint64_t address, std::uint32_t rkey)
        : next_(address), rkey_(rkey), begin_(address), free_end_(address) {
        release(kRingBytes);
    }

    [[nodiscard]] bool exists() const { return begin_ != 0; }
    [[nodiscard]] bool is_at(std::uint64_t address) const { return begin_ == address; }
    [[nodiscard]] std::uint32_t rkey() const { return rkey_; }
    [[nodiscard]] bool has_room_for(std::size_t length) const {
        return next_ + sealed_bytes(length) <= free_end_;
    }
    // As `has_room_for`, and the frag does not reach the end either.
    [[nodiscard]] bool has_straight_room_for(std::size_t length) const {
        return next_ + sealed_bytes(length) < straight_end_;
    }
    [[nodiscard]] std::uint64_t next_address() const { return next_; }

    // Both return the span to `release` when the frag is acknowledged.
    std::uint32_t advance_straight(std::size_t length) {
        next_ += sealed_bytes(length);
        return static_cast<std::uint32_t>(sealed_bytes(length));
    }
    std::uint32_t advance(std::size_t length) {
        const std::uint64_t left = begin_ + kRingBytes - next_;
        if (sealed_bytes(length) < left) return advance_straight(length);
        next_ = begin_;
        straight_end_ = free_end_ -= kRingBytes;
        return static_cast<std::uint32_t>(left);
    }
    void release(std::uint32_t span) {
        if (!exists()) return;
        free_end_ += span;
        straight_end_ = std::min(free_end_, begin_ + kRingBytes);
    }
    void release_all() { release(static_cast<std::uint32_t>(next_ + kRingBytes - free_end_)); }

  private:
    // All are addresses in the peer's memory. `free_end_` goes on past the end, by what is free at the start.
    std::uint64_t next_ = 0;
    std::uint64_t straight_end_ = 0;
    std::uint32_t rkey_ = 0;
    std::uint64_t begin_ = 0;
    std::uint64_t free_end_ = 0;
};

class RingReader {
  public:
    RingReader() = default;
    explicit RingReader(std::byte* block, std::size_t bytes = kRingBytes)
        : next_(block), begin_(block), end_(block + bytes) {}

    // Where the next frag lands.
    [[nodiscard]] std::byte* next() const { return next_; }

    void advance(std::size_t length) {
        next_ += sealed_bytes(length);
        if (next_ >= end_) [[unlikely]] {
            next_ = begin_;
        }
    }

  private:
    std::byte* next_ = nullptr;
    std::byte* begin_ = nullptr;
    std::byte* end_ = nullptr;
};

}  // namespace btl_rdma
