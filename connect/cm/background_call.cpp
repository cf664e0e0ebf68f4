#include "connect/cm/background_call.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <atomic>

#include "btl_rdma/base/thread.hpp"
#include "btl_rdma/base/unique_fd.hpp"

namespace btl_rdma::cpc {
namespace {

std::atomic<int> running{0};

}  // namespace

BackgroundCall::BackgroundCall(EventLoop& loop, Life life, std::function<int()> call,
                               std::function<void(int)> on_return)
    : loop_(loop),
      call_(std::move(call)),
      on_return_(std::move(on_return)),
      spared_until_(Clock::now() + life.shortest),
      returned_(eventfd(0, EFD_CLOEXEC)),
      timer_(loop) {
    if (!returned_) throw Error("cannot make an event descriptor", errno);
    timer_.set(life.longest, [this] { report(); });
    loop_.watch(returned_.get(), EventLoop::Readiness::kReadable, [this] { report(); });

    try {
        thread_ = start_thread(&BackgroundCall::run, this);
    } catch (const std::exception& error) {
        loop_.unwatch(returned_.get());
        throw Error(std::string("cannot start a thread: ") + error.what());
    }
    if (++running <= kMostAtOnce) return;

    timer_.set({}, [this] { report(); });
    await_return(Clock::now() + life.longest);
    end_thread();
}

BackgroundCall::~BackgroundCall() {
    if (thread_.joinable()) await_return(spared_until_);
    end_thread();
}

// Cancelling the thread unwinds through this function, so it must not be noexcept.
void BackgroundCall::run() {
    result_ = call_();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
    eventfd_write(returned_.get(), 1);
}

void BackgroundCall::await_return(Clock::time_point until) const noexcept {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - Clock::now());
    pollfd returned{returned_.get(), POLLIN, 0};
    if (left.count() > 0) poll(&returned, 1, static_cast<int>(left.count()));
}

void BackgroundCall::end_thread() noexcept {
    if (!thread_.joinable()) return;
    pthread_cancel(thread_.native_handle());
    thread_.join();
    --running;
    loop_.unwatch(returned_.get());
    returned_ = UniqueFd();
}

void BackgroundCall::report() {
    timer_.cancel();
    end_thread();
    const std::function<void(int)> on_return = std::move(on_return_);
    on_return(result_);
}

}  // namespace btl_rdma::cpc
