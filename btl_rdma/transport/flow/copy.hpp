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

// Does what memcpy does, without a call. That is faster up to a few hundred bytes, above all because the
// caller then need not save its registers. `from` may be null if `size` is 0.
[[gnu::always_inline]] inline void copy_short(std::byte* to, const std::byte* from, std::size_t size) {
    if (size - 8 <= 8) [[likely]] {
        copy_ends<8>(to, from, size);
    } else if (size > 16) {
        if (size <= 32) return copy_ends<16>(to, from, size);
        for (std::size_t done = 0; done < size - 32; done += 32) std::memcpy(to + done, from + done, 32);
        std::memcpy(to + size - 32, from + size - 32, 32);
    } else if (size >= 4) {
        copy_ends<4>(to, from, size);
    } else if (size >= 2) {
        copy_ends<2>(to, from, size);
    } else if (size == 1) {
        *to = *from;
    }
}

[[gnu::always_inline]] inline void copy_any(std::byte* to, const std::byte* from, std::size_t size) {
    size <= 64 ? copy_short(to, from, size) : void(std::memcpy(to, from, size));
}

}  // namespace btl_rdma
