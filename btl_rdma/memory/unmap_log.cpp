#include "btl_rdma/memory/unmap_log.hpp"

#include <sched.h>

#include <algorithm>

namespace btl_rdma {
namespace {

constexpr std::size_t kZoneBytes = 256 * 1024;

std::size_t zones_in(AddressRange range) {
    return (range.end - 1) / kZoneBytes - range.begin / kZoneBytes + 1;
}

}  // namespace

void UnmapLog::count_interest(AddressRange range, std::int32_t change) noexcept {
    for (std::size_t i = 0; i < std::min(zones_in(range), kZones); ++i) {
        interests_[(range.begin / kZoneBytes + i) % kZones].fetch_add(change);
    }
}

bool UnmapLog::is_of_interest(AddressRange range) const noexcept {
    for (std::size_t i = 0; i < std::min(zones_in(range), kZones); ++i) {
        if (interests_[(range.begin / kZoneBytes + i) % kZones].load() != 0) return true;
    }
    return false;
}

bool UnmapLog::append(AddressRange range) noexcept {
    for (Batch& batch : batches_) {
        for (std::uint64_t claimed = batch.claimed.load(); claimed != UINT64_MAX;) {
            const int place = std::countr_one(claimed);
            const std::uint64_t bit = std::uint64_t{1} << place;
            if (!batch.claimed.compare_exchange_weak(claimed, claimed | bit)) continue;
            batch.ranges[place] = range;
            batch.filled.fetch_or(bit);
            return true;
        }
    }
    return false;
}

void UnmapLog::note(AddressRange range) noexcept {
    changes_.fetch_add(1);
    if (range.size() == 0 || !is_of_interest(range)) return;
    if (!append(range)) overflowed_.store(true);
    noted_.fetch_add(1);
}

void UnmapLog::begin_late_notes() noexcept {
    late_round_.fetch_add(1);
    noted_.fetch_add(1);
}

void UnmapLog::wait_for_late_notes() const noexcept {
    const std::uint64_t round = late_round_.load();
    // A real-time reader would never yield to the writer, so after so many yields the reader sleeps instead.
    constexpr int kYields = 64;
    for (int turn = 0; round % 2 == 1 && late_round_.load() == round; ++turn) {
        turn < kYields ? sched_yield() : usleep(1);
    }
}

}  // namespace btl_rdma
