// Writes to the adapter's registers, which are mapped write-combining.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "btl_rdma/verbs/mlx5/formats.hpp"

namespace btl_rdma::mlx5 {

// No model can check a barrier, so the direct path is kept to the processors whose rules are simplest.
#ifdef __x86_64__
constexpr bool kKnowsBarriers = true;
// Stores before this reach memory and the adapter before any store after it.
[[gnu::always_inline]] inline void flush_stores() { asm volatile("sfence" ::: "memory"); }
#else
constexpr bool kKnowsBarriers = false;
inline void flush_stores() { __builtin_trap(); }
#endif

// The adapter may read a doorbell record at any time, so what it announces must be there first.
[[gnu::always_inline]] inline void write_record(__be32& record, std::uint32_t value) {
    __atomic_store_n(&record, htobe32(value), __ATOMIC_RELEASE);
}

// `value` has the adapter's byte order, and must reach it in one piece.
[[gnu::always_inline]] inline void write_register(std::byte* address, std::uint64_t value) {
    flush_stores();
    *reinterpret_cast<volatile std::uint64_t*>(address) = value;
    flush_stores();
}

// The register through which send queues ring. Given a whole WQE, it saves the adapter from fetching that.
// Its two halves must be used in turn, also when several queue pairs share it.
class BlueFlame {
  public:
    // `half_bytes` is 0 for a register that takes only doorbells. The register is aligned to its size.
    BlueFlame(std::byte* address, std::size_t half_bytes)
        : next_(reinterpret_cast<std::uintptr_t>(address)), half_bytes_(half_bytes) {}

    // A doorbell is the start of the last WQE that was posted.
    [[gnu::always_inline]] void ring(const std::byte* wqe) {
        std::uint64_t start = 0;
        std::memcpy(&start, wqe, sizeof start);
        write_register(take_half(), start);
    }
    // Copies the WQE's blocks if they fit, and else only rings. It must be the only one since the last
    // doorbell.
    [[gnu::always_inline]] void ring_with(const std::byte* wqe, std::size_t bytes) {
        if (bytes > half_bytes_) [[unlikely]] {
            return ring(wqe);
        }
        using Segment [[gnu::vector_size(kSegmentBytes), gnu::may_alias]] = std::uint64_t;
        std::byte* const half = take_half();
        flush_stores();
#pragma GCC unroll 16
        for (std::size_t done = 0; done < kMostWqeBytes; done += kSegmentBytes) {
            if (done % kBlockBytes == 0 && done != 0 && done == bytes) break;
            // memcpy might store in any order, or twice.
            *reinterpret_cast<volatile Segment*>(half + done) = *reinterpret_cast<const Segment*>(wqe + done);
        }
        flush_stores();
    }

  private:
    std::byte* take_half() { return reinterpret_cast<std::byte*>(std::exchange(next_, next_ ^ half_bytes_)); }

    std::uintptr_t next_;
    std::size_t half_bytes_;
};

}  // namespace btl_rdma::mlx5
