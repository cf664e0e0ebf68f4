// Carries unmapped ranges from wherever they are noticed to the registration cache.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "btl_rdma/memory/range.hpp"

namespace btl_rdma {

// The log has any number of writers, which never wait or allocate, and one reader at a time.
class UnmapLog {
  public:
    static constexpr std::size_t kCapacity = 256;

    // The cache declares an interest in each range that it holds. Ranges far from all of those are not
    // logged, so that unrelated frees cannot fill the log.
    void add_interest(AddressRange range) noexcept { count_interest(range, 1); }
    void remove_interest(AddressRange range) noexcept { count_interest(range, -1); }

    // Logs an unmapped range. If the log is full, the reader is told that everything was unmapped.
    void note(AddressRange range) noexcept;

    // The userfaultfd listener learns of a range only as the unmapping thread is released. It brackets its
    // notes with these two calls, and `drain` waits for the second, so that no such note is missed.
    void begin_late_notes() noexcept;
    void end_late_notes() noexcept { late_round_.fetch_add(1); }
    [[nodiscard]] bool expects_late_notes() const noexcept { return late_round_.load() % 2 == 1; }

    // How many ranges have been noted, including those of no interest.
    [[nodiscard]] std::uint64_t changes() const noexcept { return changes_.load(); }

    // Whether there are ranges to drain. This stays true until `drain` has returned, so that other threads do
    // not trust entries that it is still removing.
    [[nodiscard]] bool has_news() const noexcept {
        return noted_.load(std::memory_order_acquire) != drained_.load(std::memory_order_acquire);
    }

    template <class Forget>
    void drain(const Forget& forget) {
        const std::uint64_t noted = noted_.load();
        wait_for_late_notes();
        if (overflowed_.exchange(false)) forget(AddressRange::everything());
        for (Batch& batch : batches_) {
            if (batch.filled.load() == 0) continue;
            const std::uint64_t filled = batch.filled.exchange(0);
            for (std::uint64_t rest = filled; rest != 0; rest &= rest - 1)
                forget(batch.ranges[std::countr_zero(rest)]);
            batch.claimed.fetch_and(~filled);
        }
        drained_.store(noted, std::memory_order_release);
    }

  private:
    // Room for 64 ranges. A writer sets a range's bit in `claimed`, stores the range, and sets the bit in
    // `filled`, so a writer that is interrupted halfway holds up nobody.
    struct Batch {
        static constexpr std::size_t kRanges = 64;
        std::atomic<std::uint64_t> claimed{0};
        std::atomic<std::uint64_t> filled{0};
        std::array<AddressRange, kRanges> ranges;
    };
    static constexpr std::size_t kZones = 4096;

    void count_interest(AddressRange range, std::int32_t change) noexcept;
    [[nodiscard]] bool is_of_interest(AddressRange range) const noexcept;
    bool append(AddressRange range) noexcept;
    void wait_for_late_notes() const noexcept;

    std::atomic<std::uint64_t> noted_{0};
    std::atomic<std::uint64_t> drained_{0};
    std::atomic<std::uint64_t> late_round_{0};  // odd between begin_late_notes and end_late_notes
    std::atomic<std::uint64_t> changes_{0};
    std::atomic<bool> overflowed_{false};
    std::array<Batch, kCapacity / Batch::kRanges> batches_;
    // The number of interests in each zone of the address space. Zones share a counter modulo kZones.
    std::array<std::atomic<std::int32_t>, kZones> interests_{};
};

}  // namespace btl_rdma
