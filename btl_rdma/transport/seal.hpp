// Tells with certainty that a packet has landed whole in a zeroed ring, in whatever order its bytes land.
//
// A byte that has not landed reads as 0, so it can only be lower than it will be. The seal is kSealTotal
// minus the sum of the packet's other bytes. Until the last byte is there, seal plus sum is therefore below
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

#include "btl_rdma/transport/wire.hpp"

namespace btl_rdma {

constexpr std::size_t kSealUnit = 16;  // packets are summed, written and cleared in these
// The least that is, so that the smallest messages need no loop.
constexpr std::size_t kTinyPacketBytes = 3 * kSealUnit;
constexpr std::uint32_t kSealTotal = 0x00ffffff;
static_assert(kPacketBytes * 255 < kSealTotal, "a seal is never 0, and the sum never wraps");
static_assert(kPacketBytes % kSealUnit == 0);

constexpr std::size_t sealed_bytes(std::size_t length) {
    return std::max(round_up(length, kSealUnit), kTinyPacketBytes);
}

inline std::uint32_t portable_sum_after_seal(const std::byte* packet, std::size_t length) {
    std::uint32_t sum = 0;
    for (std::size_t i = sizeof(Le32); i < sealed_bytes(length); ++i) {
        sum += std::to_integer<std::uint32_t>(packet[i]);
    }
    return sum;
}

// `packet` is aligned to kSealUnit, and `length` is at least a header.
[[gnu::always_inline]] inline std::uint32_t sum_after_seal(const std::byte* packet, std::size_t length) {
#ifdef __SSE2__
    const auto unit = [packet](std::size_t offset) {
        return _mm_load_si128(reinterpret_cast<const __m128i*>(packet + offset));
    };
    const __m128i zero = _mm_setzero_si128();
    __m128i sums = _mm_sad_epu8(_mm_srli_si128(unit(0), sizeof(Le32)), zero);
    sums = _mm_add_epi32(
        sums, _mm_add_epi32(_mm_sad_epu8(zero, unit(kSealUnit)), _mm_sad_epu8(zero, unit(2 * kSealUnit))));
    for (std::size_t offset = kTinyPacketBytes; offset < length; offset += kSealUnit) {
        sums = _mm_add_epi32(sums, _mm_sad_epu8(unit(offset), zero));
    }
    return static_cast<std::uint32_t>(_mm_cvtsi128_si32(_mm_add_epi32(sums, _mm_shuffle_epi32(sums, 2))));
#else
    return portable_sum_after_seal(packet, length);
#endif
}

[[gnu::always_inline]] inline void seal(std::byte* packet, std::size_t length) {
    reinterpret_cast<PacketHeader*>(packet)->seal =
        kSealTotal ^ sum_after_seal(packet, length);  // minus, as the total is all ones
}

// Cheap enough to poll. True does not yet mean that the packet is whole.
[[gnu::always_inline]] inline bool is_landing(const std::byte* slot) {
    return __atomic_load_n(reinterpret_cast<const std::uint32_t*>(slot), __ATOMIC_RELAXED) != 0;
}

// The packet's length once it is whole, else 0.
[[gnu::always_inline]] inline std::size_t landed_length(const std::byte* slot) {
    const auto& header = *reinterpret_cast<const PacketHeader*>(slot);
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

// True only if the packet is whole. If it is no longer than kTinyPacketBytes, then exactly if.
[[gnu::always_inline]] inline bool has_tiny_landed(const std::byte* slot) {
    const bool is_whole =
        sum_after_seal(slot, kTinyPacketBytes) + reinterpret_cast<const PacketHeader*>(slot)->seal ==
        kSealTotal;
    std::atomic_thread_fence(std::memory_order_acquire);
    return is_whole;
}

[[gnu::always_inline]] inline void clear_slot(std::byte* slot, std::size_t length) {
    std::memset(slot, 0, kTinyPacketBytes);
    if (length > kTinyPacketBytes)
        std::memset(slot + kTinyPacketBytes, 0, sealed_bytes(length) - kTinyPacketBytes);
}

}  // namespace btl_rdma
