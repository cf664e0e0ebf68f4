#include "connect/rdmacm/interrupter.hpp"

#include <pthread.h>
#include <unistd.h>

namespace btl_rdma::cpc {
namespace {

void do_nothing(int /*signal*/) {}

bool claim_signal() {
    struct sigaction action {};
    sigaction(SIGURG, nullptr, &action);
    if (action.sa_handler == do_nothing) return true;
    if (action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN) return false;
    action = {};
    action.sa_handler = do_nothing;
    return sigaction(SIGURG, &action, nullptr) == 0;
}

}  // namespace

Interrupter::Interrupter(std::chrono::milliseconds limit) {
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGURG;
    event._sigev_un._tid = gettid();  // glibc has no other name for it
    is_armed_ = claim_signal() && timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
    if (!is_armed_) return;

    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    pthread_sigmask(SIG_UNBLOCK, &urgent, &mask_before_);
    // Periodic, since the first signal may come before the call has begun.
    const timespec period{limit.count() / 1000, limit.count() % 1000 * 1'000'000};
    const itimerspec schedule{period, period};
    timer_settime(timer_, 0, &schedule, nullptr);
}

Interrupter::~Interrupter() {
    if (!is_armed_) return;
    timer_delete(timer_);
    pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
}

}  // namespace btl_rdma::cpc
