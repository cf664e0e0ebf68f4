#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

namespace btl_rdma {

// A mutex for the data path, which takes several for each message. Without contention it is inlined and costs
// about eight instructions, where std::mutex costs fifty. A thread that has to wait sleeps.
class Mutex {
  public:
    [[gnu::always_inline]] void lock() {
        std::uint32_t expected = kFree;
        if (!state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire)) [[unlikely]] {
            wait();
        }
    }
    [[gnu::always_inline]] void unlock() {
        if (state_.exchange(kFree, std::memory_order_release) == kContended) [[unlikely]] {
            wake();
        }
    }

  private:
    static constexpr std::uint32_t kFree = 0, kHeld = 1, kContended = 2;

    [[gnu::cold, gnu::noinline]] void wait() {
        while (state_.exchange(kContended, std::memory_order_acquire) != kFree)
            syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kContended, nullptr);
    }
    [[gnu::cold, gnu::noinline]] void wake() { syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1); }

    std::atomic<std::uint32_t> state_{kFree};
};

}  // namespace btl_rdma
