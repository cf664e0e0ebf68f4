// Tells with certainty that a frag has landed whole in a zeroed ring, in whatever order its bytes land.
//
// A byte that has not landed reads as 0, so it can only be lower than it will be. The seal is kSealTotal
// minus the sum of the frag's other bytes. Until the last byte is there, seal plus sum is therefore below
// kSealTotal: nothing can be too high to make up for what is too low, and a length that is still too low
// only leaves bytes out. (This is a Berger code. Unlike a checksum it has no collisions.)
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "btl_rdma/transport/wire/frag_format.hpp"

namespace btl_rdma {

constexpr std::size_t kSealUnit = 16;  // frags are summed, written and cleared in these
// No fewer bytes than these are summed and written, so that small messages need no loop.
constexpr std::size_t kLeastSealedBytes = 3 * kSealUnit;
constexpr std::uint32_t kSealTotal = 0x00ffffff;
static_assert(kFragBytes * 255 < kSealTotal, "a seal is never 0, and the sum never wraps");
static_assert(kFragBytes % kSealUnit == 0);

constexpr std::size_t sealed_bytes(std::size_t length) {
    return std::max(round_up(length, kSealUnit), kLeastSealedBytes);
}

inline std::uint32_t portable_sum_after_seal(const std::byte* frag, std::size_t length) {
    std::uint32_t sum = 0;
    for (std::size_t i = sizeof(Le32); i < sealed_bytes(length); ++i) {
        sum += std::to_integer<std::uint32_t>(frag[i]);
    }
    return sum;
}

#ifdef __SSE2__
// The sums of the bytes in each half of Count units.
template <std::size_t Count>
[[gnu::always_inline]] inline __m128i sum_units(const __m128i* units) {
    const __m128i first = _mm_sad_epu8(_mm_setzero_si128(), _mm_load_si128(units));
    if constexpr (Count == 1) {
        return first;
    } else {
        return _mm_add_epi32(first, sum_units<Count - 1>(units + 1));
    }
}
#endif

// `frag` is aligned to kSealUnit, and `length` is at least a header.
[[gnu::always_inline]] inline std::uint32_t sum_after_seal(const std::byte* frag, std::size_t length) {
#ifdef __SSE2__
    const auto* units = reinterpret_cast<const __m128i*>(frag);
    const __m128i header = _mm_srli_si128(_mm_load_si128(units), sizeof(Le32));
    __m128i sums = _mm_add_epi32(_mm_sad_epu8(header, _mm_setzero_si128()), sum_units<2>(units + 1));
    if (length > kLeastSealedBytes) {
        const __m128i* const end = units + round_up(length, kSealUnit) / kSealUnit;
        for (units += kLeastSealedBytes / kSealUnit; end - units >= 4; units += 4)
            sums = _mm_add_epi32(sums, sum_units<4>(units));
        for (; units != end; ++units) sums = _mm_add_epi32(sums, sum_units<1>(units));
    }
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
    return __atomic_load_n(reinterpret_cast<const std::uint32_t*>(slot), __ATOMIC_RELAXED) != 0;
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
    std::memset(slot, 0, kLeastSealedBytes);
    if (length > kLeastSealedBytes)
        std::memset(slot + kLeastSealedBytes, 0, sealed_bytes(length) - kLeastSealedBytes);
}

}  // namespace btl_rdma
