// On a device with Capabilities::read_may_end_short, the end of a read's destination is marked first. If the
// mark is still there when the read has completed, the read may have stopped halfway, and is redone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace btl_rdma {

constexpr std::uint64_t kReadMark = 0x9d3c'71e5'a84f'06b2;
constexpr std::size_t kLeastMtuBytes = 256;

// The mark must lie within the last packet, whatever the MTU.
constexpr bool can_mark_read(std::size_t bytes) {
    return (bytes - 1) % kLeastMtuBytes + 1 >= sizeof kReadMark;
}

inline void mark_read(std::span<std::byte> destination) {
    std::memcpy(destination.last(sizeof kReadMark).data(), &kReadMark, sizeof kReadMark);
}

inline bool is_still_marked(std::span<const std::byte> destination) {
    return std::memcmp(destination.last(sizeof kReadMark).data(), &kReadMark, sizeof kReadMark) == 0;
}

}  // namespace btl_rdma
