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

#include "btl_rdma/transport/wire/byte_sum.hpp"
#include "btl_rdma/transport/wire/frag_format.hpp"

namespace btl_rdma {

// Frags are summed, written and cleared in whole cache lines. The adapter then never has to merge a write
// with a line's old bytes, and clearing one frag does not contend with the landing of the next.
constexpr std::size_t sealed_bytes(std::size_t length) { return round_up(length, kLineBytes); }

constexpr std::uint32_t kSealTotal = 0x00ffffff;
static_assert(kFragBytes * 255 < kSealTotal, "a seal is never 0, and the sum never wraps");
static_assert(kFragBytes % kLineBytes == 0);

// `frag` is aligned to 16 bytes, and `length` is at least a header.
template <class Way = ByteSum>
[[gnu::always_inline]] inline std::uint32_t sum_after_seal(const std::byte* frag, std::size_t length) {
    typename Way::Sums sums = Way::template add<sizeof(Le32)>(Way::none(), frag);
    for (std::size_t done = kLineBytes; done < length; done += kLineBytes)
        sums = Way::template add<0>(sums, frag + done);
    return Way::total(sums);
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
