// Tells with certainty that a frag has landed whole in a zeroed ring, in whatever order its bytes land.
//
// A byte that has not landed reads as 0, so it can only be lower than it will be. The seal is kSealTotal
// minus the sum of the frag's other bytes. Until the last byte is there, seal plus sum is therefore below
// kSealTotal: nothing can be too high to make up for what is too low, and a length that is still too low
// only leaves bytes out. (This is a Berger code. Unlike a checksum it has no collisions.)
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "btl_rdma/transport/wire/frag_format.hpp"

namespace btl_rdma {

// Frags are summed, written and cleared in whole cache lines. The adapter then never has to merge a write
// with a line's old bytes, and clearing one frag does not contend with the landing of the next.
constexpr std::size_t kLineBytes = 64;
constexpr std::size_t sealed_bytes(std::size_t length) { return round_up(length, kLineBytes); }

constexpr std::uint32_t kSealTotal = 0x00ffffff;
static_assert(kFragBytes * 255 < kSealTotal, "a seal is never 0, and the sum never wraps");
static_assert(kFragBytes % kLineBytes == 0);

inline std::uint32_t portable_sum_after_seal(const std::byte* frag, std::size_t length) {
    std::uint32_t sum = 0;
    for (std::size_t i = sizeof(Le32); i < sealed_bytes(length); ++i) {
        sum += std::to_integer<std::uint32_t>(frag[i]);
    }
    return sum;
}

#ifdef __SSE2__
// The sums of the bytes in each half of a line's vectors, without the first `Skipped` bytes.
template <int Skipped>
[[gnu::always_inline]] inline __m128i sum_line(const std::byte* line) {
    const auto* const vectors = reinterpret_cast<const __m128i*>(line);
    const auto sum = [](__m128i bytes) { return _mm_sad_epu8(bytes, _mm_setzero_si128()); };
    const __m128i first = Skipped == 0 ? vectors[0] : _mm_srli_si128(vectors[0], Skipped);
    return _mm_add_epi32(_mm_add_epi32(sum(first), sum(vectors[1])),
                         _mm_add_epi32(sum(vectors[2]), sum(vectors[3])));
}
#endif

// `frag` is aligned to 16 bytes, and `length` is at least a header.
[[gnu::always_inline]] inline std::uint32_t sum_after_seal(const std::byte* frag, std::size_t length) {
#ifdef __SSE2__
    __m128i sums = sum_line<sizeof(Le32)>(frag);
    for (std::size_t done = kLineBytes; done < length; done += kLineBytes)
        sums = _mm_add_epi32(sums, sum_line<0>(frag + done));
    return static_cast<std::uint32_t>(_mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_shuffle_epi32(sums, 2))));
#else
    return portable_sum_after_seal(frag, length);
#endif
}

[[gnu::always_inline]] inline void seal(std::byte* frag, std::size_t length) {
    // The total is all ones, so this subtracts.
    reinterpret_cast<FragHeader*>(frag)->seal = kSealTotal ^ sum_after_seal(frag, length);
}

// Whether a frag has begun to land, which is cheap enough to poll. True does not yet mean that the frag is
// whole.
[[gnu::always_inline]] inline bool is_landing(const std::byte* slot) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return read_as<std::uint32_t>(slot) != 0;
}

// The frag's length once it is whole, else 0.
[[gnu::always_inline]] inline std::size_t landed_length(const std::byte* slot) {
    const auto& header = *reinterpret_cast<const FragHeader*>(slot);
    const auto length_now = [&header] {
        return read_as<Le16>(reinterpret_cast<const std::byte*>(&header.length));
    };
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const std::size_t length = length_now();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (length - kHeaderBytes > kMaxBodyBytes) return 0;
    if (header.seal + sum_after_seal(slot, length) != kSealTotal) return 0;
    std::atomic_thread_fence(std::memory_order_acquire);
    // The length may have finished landing while the sum was taken, with only zeros beyond its first value.
    return length_now() == length ? length : 0;
}

[[gnu::always_inline]] inline void clear_slot(std::byte* slot, std::size_t length) {
    std::memset(slot, 0, kLineBytes);
    for (std::size_t done = kLineBytes; done < length; done += kLineBytes)
        std::memset(slot + done, 0, kLineBytes);
}

}  // namespace btl_rdma
