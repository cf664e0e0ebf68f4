// The data path moves whole cache lines. Built for any x86-64 processor, it would do that 16 bytes at a time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace btl_rdma {

constexpr std::size_t kLineBytes = 64;

// Half a line, at any address. It takes one instruction to move, or two where vectors are narrower.
using HalfLine [[gnu::vector_size(kLineBytes / 2), gnu::may_alias, gnu::aligned(1)]] = std::uint64_t;

[[gnu::always_inline]] inline void copy_half_line(std::byte* to, const std::byte* from) {
    *reinterpret_cast<HalfLine*>(to) = *reinterpret_cast<const HalfLine*>(from);
}

[[gnu::always_inline]] inline void copy_line(std::byte* to, const std::byte* from) {
    copy_half_line(to, from);
    copy_half_line(to + sizeof(HalfLine), from + sizeof(HalfLine));
}

[[gnu::always_inline]] inline void clear_line(std::byte* line) {
    reinterpret_cast<HalfLine*>(line)[0] = reinterpret_cast<HalfLine*>(line)[1] = HalfLine{};
}

#ifdef __x86_64__
template <auto Function, class Result, class... Arguments>
[[gnu::target("avx2,bmi2,movbe")]] Result with_avx2(Arguments... arguments) noexcept {
    return Function(arguments...);
}
#endif

// `Function`, which must be always_inline, compiled for the widest vectors that this processor has.
template <auto Function>
decltype(Function) widest() {
#ifdef __x86_64__
    // Every processor with these two has MOVBE.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) return with_avx2<Function>;
#endif
    return Function;
}

}  // namespace btl_rdma
