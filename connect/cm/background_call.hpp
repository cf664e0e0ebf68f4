#pragma once

#include <chrono>
#include <functional>
#include <thread>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/base/timer.hpp"
#include "btl_rdma/base/unique_fd.hpp"

namespace btl_rdma::cpc {

// Makes one blocking system call on a thread of its own, and cancels that thread after a time limit.
//
// Soft-iWARP makes its TCP connection inside rdma_connect, which on a dead link takes two minutes, and the
// queue pair cannot be destroyed meanwhile. Only a signal ends the wait. Cancellation uses one that the C
// library keeps for itself, so the program's handlers and masks have no part in it.
class BackgroundCall {
  public:
    // With more calls than this under way in a process, the constructor waits for its call to end. That
    // bounds the threads and descriptors.
    static constexpr int kMostAtOnce = 64;

    // The call is never cancelled before `shortest`, and always at `longest`. Both count from its start.
    struct Life {
        std::chrono::milliseconds shortest, longest;
    };

    // `call` returns 0 or an error number. It must hold no lock while it blocks, and not be noexcept.
    // `on_return` gets that number, or ETIMEDOUT, from the loop, and may destroy this object. Throws Error.
    BackgroundCall(EventLoop& loop, Life life, std::function<int()> call, std::function<void(int)> on_return);
    BackgroundCall(const BackgroundCall&) = delete;
    BackgroundCall& operator=(const BackgroundCall&) = delete;
    // Waits for the call during its shortest life, and then cancels it. `on_return` is not called any more.
    ~BackgroundCall();

  private:
    void run();
    void await_return(Clock::time_point until) const noexcept;
    void end_thread() noexcept;
    void report();

    EventLoop& loop_;
    std::function<int()> call_;
    std::function<void(int)> on_return_;
    Clock::time_point spared_until_;
    int result_ = ETIMEDOUT;  // written by the thread; read only after it is joined
    UniqueFd returned_;
    std::thread thread_;
    Timer timer_;
};

}  // namespace btl_rdma::cpc
