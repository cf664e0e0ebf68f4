#pragma once

#include <chrono>
#include <csignal>
#include <ctime>

namespace btl_rdma::cpc {

// While it lives, a system call that blocks this thread for longer than the limit fails with EINTR.
//
// Soft-iWARP makes its TCP connection inside rdma_connect, which on a dead link takes two minutes, and the
// queue pair cannot be destroyed meanwhile. Only a signal ends the wait. SIGURG serves, since its default is
// to be ignored; it is sent to this thread alone. If the application handles SIGURG itself, nothing is done.
class Interrupter {
  public:
    explicit Interrupter(std::chrono::milliseconds limit);
    Interrupter(const Interrupter&) = delete;
    Interrupter& operator=(const Interrupter&) = delete;
    ~Interrupter();

  private:
    bool is_armed_ = false;
    timer_t timer_{};
    sigset_t mask_before_{};
};

}  // namespace btl_rdma::cpc
