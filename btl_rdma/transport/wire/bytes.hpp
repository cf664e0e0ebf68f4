#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

namespace btl_rdma {

using Bytes = std::span<const std::byte>;
// A run of bytes that lies in several places.
using Pieces = std::span<const Bytes>;

inline std::size_t size_of(Pieces pieces) {
    std::size_t size = 0;
    for (const Bytes piece : pieces) size += piece.size();
    return size;
}

inline std::vector<std::byte> joined(Pieces pieces) {
    std::vector<std::byte> whole;
    whole.reserve(size_of(pieces));
    for (const Bytes piece : pieces) whole.insert(whole.end(), piece.begin(), piece.end());
    return whole;
}

template <class T>
Bytes bytes_of(const T& value) {
    return std::as_bytes(std::span(&value, 1));
}

template <class T>
T read_as(const std::byte* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

// `unit` is a power of two.
constexpr std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) & ~(unit - 1); }

}  // namespace btl_rdma
