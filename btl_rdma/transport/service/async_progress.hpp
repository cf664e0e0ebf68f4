#pragma once

#include <cstdint>
#include <vector>

#include "btl_rdma/base/event_loop.hpp"
#include "btl_rdma/transport/service/assistance.hpp"
#include "btl_rdma/transport/worker/receiver.hpp"
#include "btl_rdma/transport/worker/sweep_counter.hpp"

namespace btl_rdma {

// Keeps connections moving while the application is outside MPI: takes in urgent frags, and retries the
// endpoints that wait to do something by themselves.
class AsyncProgress {
  public:
    AsyncProgress(EventLoop& loop, BiasedLock& lock, Receiver& receiver, DeferredWork& deferred,
                  const SweepCounter& sweeps, Assistance& assistance)
        : loop_(loop),
          lock_(lock),
          receiver_(receiver),
          deferred_(deferred),
          sweeps_(sweeps),
          assistance_(assistance) {}

    // Wakes this thread for the device's urgent frags from now on.
    void watch(const OnServiceThread& proof, DeviceQueues& queues);
    void unwatch(const OnServiceThread& proof, DeviceQueues& queues);
    // Takes in what has arrived, unless the application does. The caller must not hold the lock.
    void on_receives_low(const OnServiceThread& proof);
    // Call this after anything that may have left work which no call of the application will come back for.
    void follow_up(const ServiceGuard& proof);

  private:
    void on_urgent_frag(Clock::duration pause);
    void pause_for(Clock::duration least);
    void arm_all(const OnServiceThread& proof);
    void serve();
    void follow_up_after(const ServiceGuard& proof, Clock::duration delay);

    EventLoop& loop_;
    BiasedLock& lock_;
    Receiver& receiver_;
    DeferredWork& deferred_;
    const SweepCounter& sweeps_;
    Assistance& assistance_;
    std::vector<DeviceQueues*> watched_;
    bool is_pausing_ = false;
    Clock::duration grown_pause_{};
    std::uint32_t calls_at_serve_ = 0;
    EventLoop::TimerId follow_up_timer_ = 0;
    std::uint32_t sweeps_at_check_ = 0;
    std::uint32_t sweeps_at_follow_up_ = 0;
};

}  // namespace btl_rdma
