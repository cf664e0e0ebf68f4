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

// memcpy, without the call for the sizes of headers and of most small messages. `from` may be null for 0.
[[gnu::always_inline]] inline void copy_small(std::byte* to, const std::byte* from, std::size_t size) {
    if (__builtin_constant_p(size) && size == 8) {
        std::memcpy(to, from, 8);
    } else if (size - 8 <= 8) [[likely]] {
        copy_ends<8>(to, from, size);
    } else if (size > 16) {
        std::size_t offset = 0;
        do {
            std::memcpy(to + offset, from + offset, 16);
            offset += 16;
            __asm__("" : "+r"(offset));  // or the compiler turns the loop back into a call
        } while (offset + 16 < size);
        std::memcpy(to + size - 16, from + size - 16, 16);
    } else if (size >= 4) {
        copy_ends<4>(to, from, size);
    } else if (size >= 2) {
        copy_ends<2>(to, from, size);
    } else if (size == 1) {
        *to = *from;
    }
}

}  // namespace btl_rdma
