#include "btl_rdma/transport/gate.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

namespace btl_rdma {
namespace {

constexpr std::chrono::microseconds kFirstWait{50}, kLongestWait{1600};

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

}  // namespace

Gate::Gate(Threading wanted)
    : threading_(wanted == Threading::kSingle && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)
                     ? Threading::kSingle
                     : Threading::kMultiple) {}

void Gate::wait_for_visitor() {
    do {
        std::unique_lock lock(handover_);
        inside_.store(false, std::memory_order_release);
        changed_.notify_all();
        changed_.wait(lock, [this] { return !wanted_.load(std::memory_order_acquire); });
    } while (!announce());
}

Gate::Visit::Visit(Gate& gate) : gate_(gate) {
    if (gate.visits_++ != 0) return;
    const bool single = gate.threading_ == Threading::kSingle;
    gate.wanted_.store(true);
    if (single) membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    {
        // A thread that leaves tells nobody, which keeps leaving free; hence the short waits. They grow,
        // because one that stays long may be waiting for this very processor.
        std::unique_lock lock(gate.handover_);
        for (auto wait = kFirstWait; single ? gate.inside_.load() : gate.inside_.exchange(true);
             wait = std::min(2 * wait, kLongestWait)) {
            gate.changed_.wait_for(lock, wait);
        }
    }
    if (!single) gate.state_.lock();
}

Gate::Visit::~Visit() {
    if (--gate_.visits_ != 0) return;
    if (gate_.threading_ == Threading::kMultiple) gate_.end_progress<Threading::kMultiple>();
    {
        const std::lock_guard lock(gate_.handover_);
        gate_.wanted_.store(false, std::memory_order_release);
    }
    gate_.changed_.notify_all();
}

}  // namespace btl_rdma
