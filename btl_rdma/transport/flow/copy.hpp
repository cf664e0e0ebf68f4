#pragma once

#include <cstddef>
#include <cstring>

namespace btl_rdma {

// Copies between Unit and twice Unit bytes with two moves that may overlap.
template <std::size_t Unit>
[[gnu::always_inline]] inline void copy_ends(std::byte* to, const std::byte* from, std::size_t size) {
    std::memcpy(to, from, Unit);
    std::memcpy(to + size - Unit, from + size - Unit, Unit);
}

// Does what memcpy does, without a call for up to 64 bytes. `from` may be null if `size` is 0.
[[gnu::always_inline]] inline void copy_small(std::byte* to, const std::byte* from, std::size_t size) {
    if (size - 8 <= 8) {
        copy_ends<8>(to, from, size);
    } else if (size < 8) {
        if (size >= 4) {
            copy_ends<4>(to, from, size);
        } else if (size >= 2) {
            copy_ends<2>(to, from, size);
        } else if (size == 1) {
            *to = *from;
        }
    } else if (size <= 32) {
        copy_ends<16>(to, from, size);
    } else if (size <= 64) {
        copy_ends<32>(to, from, size);
    } else {
        std::memcpy(to, from, size);
    }
}

}  // namespace btl_rdma
