#include "btl_rdma/base/biased_lock.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace btl_rdma {
namespace {

constexpr std::chrono::microseconds kFirstWait{50}, kLongestWait{1600};

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

Threading single_if_possible() {
    return membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) ? Threading::kSingle : Threading::kMultiple;
}

void abort_if(bool is_broken, const char* rule) {
    if (!is_broken) return;
    std::fprintf(stderr, "btl_rdma: %s\n", rule);
    std::abort();
}

}  // namespace

BiasedLock::BiasedLock(Threading wanted)
    : threading_(wanted == Threading::kSingle ? single_if_possible() : wanted) {}

void BiasedLock::narrow_to_one_thread(const OnServiceThread& /*proof*/) { threading_ = single_if_possible(); }

void BiasedLock::abort_unless_called_by(Caller caller, Threading mode) const {
    const bool is_service = service_thread_ == std::this_thread::get_id();
    abort_if(caller == Caller::kService && !is_service, "this call is for the service thread only");
    abort_if(caller == Caller::kApplication && is_service, "this call is for the application's threads only");
    abort_if(mode != threading_, "this call was compiled for another threading mode");
}

void BiasedLock::wait_for_service_thread() {
    do {
        std::unique_lock lock(handover_mutex_);
        app_inside_.store(0, std::memory_order_release);
        changed_.notify_all();
        changed_.wait(lock, [this] { return !service_waiting_.load(std::memory_order_acquire); });
    } while (!announce());
}

BiasedLock::ServiceGuard::ServiceGuard(BiasedLock& lock) : OnServiceThread(lock), lock_(lock) {
    const bool single = lock.threading_ == Threading::kSingle;
    abort_if(lock.service_waiting_.exchange(true), "the service thread holds the lock already");
    if (single) membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    {
        // An application thread tells nobody when it leaves, which keeps leaving free, so this one looks
        // again and again. The waits grow, because a thread that stays long may need this very processor.
        std::unique_lock handover(lock.handover_mutex_);
        for (auto wait = kFirstWait; (single ? lock.app_inside_.load() : lock.app_inside_.exchange(1)) != 0;
             wait = std::min(2 * wait, kLongestWait)) {
            lock.changed_.wait_for(handover, wait);
        }
    }
    if (!single) lock.data_mutex_.lock();
}

BiasedLock::ServiceGuard::~ServiceGuard() {
    if (lock_.threading_ == Threading::kMultiple) lock_.end_progress<Threading::kMultiple>();
    {
        const std::lock_guard handover(lock_.handover_mutex_);
        lock_.service_waiting_.store(false, std::memory_order_release);
    }
    lock_.changed_.notify_all();
}

}  // namespace btl_rdma
