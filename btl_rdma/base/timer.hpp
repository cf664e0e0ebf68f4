#pragma once

#include <utility>

#include "btl_rdma/base/event_loop.hpp"

namespace btl_rdma {

// At most one pending timer, cancelled with its owner. The handler may destroy the Timer.
class Timer {
  public:
    explicit Timer(EventLoop& loop) : loop_(loop) {}
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;
    ~Timer() { cancel(); }

    void set(Clock::duration delay, EventLoop::Handler handler) {
        cancel();
        id_ = loop_.after(delay, std::move(handler));
    }
    void cancel() { loop_.cancel(std::exchange(id_, 0)); }

  private:
    EventLoop& loop_;
    EventLoop::TimerId id_ = 0;
};

}  // namespace btl_rdma
