#pragma once

#include <mutex>
#include <type_traits>

#include "btl_rdma/base/mutex.hpp"

namespace btl_rdma {

// How many of the application's threads may call at once. The data path is compiled for each.
enum class Threading { kSingle, kMultiple };

// Stands in for a lock where there is one thread.
struct NoLock {
    explicit NoLock(Mutex& /*mutex*/) {}
    void unlock() {}
};
template <Threading Mode>
using LockFor = std::conditional_t<Mode == Threading::kMultiple, std::unique_lock<Mutex>, NoLock>;

}  // namespace btl_rdma
