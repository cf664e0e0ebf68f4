#include "btl_rdma/mca/report/termination_watch.hpp"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <system_error>

#include "btl_rdma/base/thread.hpp"

namespace btl_rdma {
namespace {

constexpr time_t kPatienceSeconds = 2;

sem_t wake_up;
std::atomic<bool> is_terminated{false};
pid_t watched_process = 0;

void die() {
    std::signal(SIGTERM, SIG_DFL);
    kill(getpid(), SIGTERM);
}

bool is_handled_by(void (*handler)(int)) {
    struct sigaction action {};
    return sigaction(SIGTERM, nullptr, &action) == 0 && action.sa_handler == handler;
}

void on_signal(int /*number*/) {
    // A program that has since taken the signal may call the handler that it replaced, and means to live on.
    if (!is_handled_by(on_signal)) return;
    // A forked child has the handler, but not the thread.
    if (getpid() != watched_process) return die();
    is_terminated = true;
    sem_post(&wake_up);
}

void wait_and_work(const std::function<void()>& last_work) {
    while (sem_wait(&wake_up) != 0) {
    }
    if (!is_terminated) return;
    // The work may block, and the process must end all the same.
    std::signal(SIGTERM, SIG_DFL);
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGTERM;
    timer_t timer{};
    const itimerspec delay{{}, {kPatienceSeconds, 0}};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) == 0) timer_settime(timer, 0, &delay, nullptr);
    last_work();
    die();
}

}  // namespace

TerminationWatch::TerminationWatch(std::function<void()> last_work) noexcept {
    if (!is_handled_by(SIG_DFL)) return;
    sem_init(&wake_up, 0, 0);
    watched_process = getpid();
    try {
        thread_ = start_thread(wait_and_work, std::move(last_work));
    } catch (const std::system_error&) {
        return;  // with no thread to be had, the signal keeps its default
    }
    std::signal(SIGTERM, on_signal);
}

TerminationWatch::~TerminationWatch() {
    if (!thread_.joinable()) return;
    if (is_handled_by(on_signal)) std::signal(SIGTERM, SIG_DFL);
    sem_post(&wake_up);
    thread_.join();
}

}  // namespace btl_rdma
