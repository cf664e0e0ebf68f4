// The sum of the bytes of whole cache lines, by the widest instructions that every such processor has.
#pragma once

#include <cstddef>
#include <cstdint>

#if defined(__SSE2__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "btl_rdma/transport/wire/bytes.hpp"

namespace btl_rdma {

constexpr std::size_t kLineBytes = 64;

// Each way has a type for partial sums, and adds a line to them without its first `Skipped` bytes, 0 or 4.
struct SumByWords {
    using Sums = std::uint32_t;
    static Sums none() { return 0; }

    template <int Skipped>
    [[gnu::always_inline]] static Sums add(Sums sums, const std::byte* line) {
        constexpr std::uint64_t kEvenBytes = 0x00ff00ff00ff00ff, kEachLane = 0x0001000100010001;
        // Four lanes of 16 bits, which the bytes of one line cannot overflow.
        std::uint64_t lanes = 0;
#pragma GCC unroll 8
        for (std::size_t at = 0; at < kLineBytes; at += sizeof lanes) {
            const std::uint64_t word =
                at < Skipped ? read_as<std::uint32_t>(line + Skipped) : read_as<std::uint64_t>(line + at);
            lanes += (word & kEvenBytes) + (word >> 8 & kEvenBytes);
        }
        return sums + static_cast<Sums>(lanes * kEachLane >> 48);
    }
    static std::uint32_t total(Sums sums) { return sums; }
};

#if defined(__SSE2__)
struct SumByVectors {
    using Sums = __m128i;
    [[gnu::always_inline]] static Sums none() { return _mm_setzero_si128(); }

    template <int Skipped>
    [[gnu::always_inline]] static Sums add(Sums sums, const std::byte* line) {
        const auto* const vectors = reinterpret_cast<const __m128i*>(line);
        const auto sum = [](__m128i bytes) { return _mm_sad_epu8(bytes, _mm_setzero_si128()); };
        const __m128i first = Skipped == 0 ? vectors[0] : _mm_srli_si128(vectors[0], Skipped);
        return _mm_add_epi32(sums, _mm_add_epi32(_mm_add_epi32(sum(first), sum(vectors[1])),
                                                 _mm_add_epi32(sum(vectors[2]), sum(vectors[3]))));
    }
    [[gnu::always_inline]] static std::uint32_t total(Sums sums) {
        return static_cast<std::uint32_t>(_mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_shuffle_epi32(sums, 2))));
    }
};
using ByteSum = SumByVectors;
#elif defined(__aarch64__)
struct SumByVectors {
    using Sums = uint32x4_t;
    [[gnu::always_inline]] static Sums none() { return vdupq_n_u32(0); }

    template <int Skipped>
    [[gnu::always_inline]] static Sums add(Sums sums, const std::byte* line) {
        const uint8x16x4_t vectors = vld1q_u8_x4(reinterpret_cast<const std::uint8_t*>(line));
        uint16x8_t pairs = vpaddlq_u8(vextq_u8(vectors.val[0], vdupq_n_u8(0), Skipped));
        pairs = vpadalq_u8(vpadalq_u8(vpadalq_u8(pairs, vectors.val[1]), vectors.val[2]), vectors.val[3]);
        return vpadalq_u16(sums, pairs);
    }
    [[gnu::always_inline]] static std::uint32_t total(Sums sums) { return vaddvq_u32(sums); }
};
using ByteSum = SumByVectors;
#else
using ByteSum = SumByWords;
#endif

}  // namespace btl_rdma
