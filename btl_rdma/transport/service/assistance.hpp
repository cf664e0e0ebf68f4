#pragma once

#include <atomic>
#include <cstdint>

#include "btl_rdma/base/event_loop.hpp"
#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/transport/worker/assistant.hpp"
#include "btl_rdma/transport/worker/worker.hpp"

namespace btl_rdma {

// Runs the Assistant. The end of a read and the return of a credit raise no event, so while the assistant is
// busy this keeps watch by a timer, and polls whenever the application has not.
class Assistance {
  public:
    Assistance(EventLoop& loop, Worker& worker)
        : loop_(loop),
          lock_(worker.lock()),
          receiver_(worker.receiver()),
          deferred_(worker.deferred()),
          sweeps_(worker.sweeps()) {}

    // Null dismisses it. Throws Error.
    void set_assistant(const OnServiceThread& proof, Assistant* assistant);
    [[nodiscard]] bool has_assistant() const { return assistant_ != nullptr; }

    // Any thread calls this after it has made the assistant busy. Only the first of many calls costs a
    // system call.
    void keep_watch() {
        if (!is_watching_.load() && !is_watching_.exchange(true)) wake();
    }
    // Offers the assistant what has been taken in. No step of a recovery may be under way.
    void assist(const ServiceGuard& proof);
    // Has `assist` run soon if it has work.
    void follow_up(const ServiceGuard& proof);

  private:
    bool offer_work(const ServiceGuard& proof);
    void wake();
    void look_after(Clock::duration delay);
    void look();

    EventLoop& loop_;
    BiasedLock& lock_;
    Receiver& receiver_;
    DeferredWork& deferred_;
    const SweepCounter& sweeps_;
    Assistant* assistant_ = nullptr;
    UniqueFd event_;
    std::atomic<bool> is_watching_{false};
    EventLoop::TimerId timer_ = 0;
    Clock::duration delay_{};  // of that timer
    std::uint32_t sweeps_at_look_ = 0;
    std::uint32_t idle_looks_ = 0;
};

}  // namespace btl_rdma
