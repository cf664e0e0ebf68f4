#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "btl_rdma/base/biased_lock.hpp"

namespace btl_rdma {

// Counts the calls of `progress`. However busy the rings are, one call in kCallsPerSweep is a sweep, which
// also polls the completion queues. The service thread tells from the counts whether the program is in MPI.
class SweepCounter {
  public:
    static constexpr std::int32_t kCallsPerSweep = 64;

    // True if this call is a sweep.
    [[gnu::always_inline]] bool count_call(const Locked& /*proof*/) {
        if (--calls_until_sweep_ >= 0) [[likely]] {
            return false;
        }
        calls_until_sweep_ = kCallsPerSweep - 1;
        sweeps_.store(sweeps() + 1, std::memory_order_relaxed);
        return true;
    }
    // Counts a call that has nothing to do, unless it is to be a sweep. For the thread that polls.
    [[gnu::always_inline]] bool count_idle_call() {
        if (calls_until_sweep_ == 0) return false;
        --calls_until_sweep_;
        return true;
    }
    [[nodiscard]] std::uint32_t calls(const Locked& /*proof*/) const {
        return sweeps() * kCallsPerSweep - calls_until_sweep_;
    }
    // Any thread may call this.
    [[nodiscard]] std::uint32_t sweeps() const { return sweeps_.load(std::memory_order_relaxed); }
    // Whether the completion queues have been polled since `mark` was set, which this does again. One sweep
    // may have been under way then, so it takes two. Any thread may call this.
    bool prove_a_poll_since(std::uint32_t& mark) const {
        const std::uint32_t now = sweeps();
        return now - std::exchange(mark, now) >= 2;
    }

  private:
    std::int32_t calls_until_sweep_ = 0;
    std::atomic<std::uint32_t> sweeps_{0};
};

}  // namespace btl_rdma
