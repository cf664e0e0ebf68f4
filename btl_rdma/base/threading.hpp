#pragma once

#include <mutex>
#include <type_traits>

namespace btl_rdma {

// How many of the application's threads may call at once. The data path is compiled for each.
enum class Threading { kSingle, kMultiple };

// Stands in for a lock where there is one thread.
struct NoLock {
    explicit NoLock(std::mutex& /*mutex*/) {}
    void unlock() {}
};
template <Threading Mode>
using LockFor = std::conditional_t<Mode == Threading::kMultiple, std::unique_lock<std::mutex>, NoLock>;

}  // namespace btl_rdma
