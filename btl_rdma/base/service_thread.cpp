#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/base/event_loop.hpp"
#include "btl_rdma/base/thread.hpp"
#include "btl_rdma/base/unique_fd.hpp"

namespace btl_rdma {
namespace {

class EpollThread final : public ServiceThread {
  public:
    explicit EpollThread(std::function<void(const char*)> on_error)
        : on_error_(std::move(on_error)),
          epoll_(epoll_create1(EPOLL_CLOEXEC)),
          bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
        if (!epoll_ || !bell_) throw Error("cannot create the service thread's descriptors", errno);
        watch(bell_.get(), Readiness::kReadable, [this] { run_posted(); });
    }
    ~EpollThread() override { stop(); }

    void start() override {
        try {
            stopping_ = false;
            thread_ = start_thread([this] { run(); });
        } catch (const std::system_error& error) {
            throw Error("cannot start the service thread", error.code().value());
        }
    }

    void stop() override {
        if (!thread_.joinable()) return;
        post([this] { stopping_ = true; });
        thread_.join();
    }

    void post(Handler handler) override {
        std::unique_lock lock(mutex_);
        const bool was_empty = posted_.empty();
        posted_.push_back(std::move(handler));
        lock.unlock();
        if (was_empty) eventfd_write(bell_.get(), 1);
    }

    void watch(int descriptor, Readiness readiness, Handler handler) override {
        epoll_event event{};
        event.events = readiness == Readiness::kReadable ? EPOLLIN : EPOLLOUT;
        event.data.u64 = std::uint64_t{++generation_} << 32 | static_cast<std::uint32_t>(descriptor);
        const int operation = watches_.contains(descriptor) ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
        check(epoll_ctl(epoll_.get(), operation, descriptor, &event), "cannot watch a descriptor");
        watches_[descriptor] = {generation_, std::make_shared<Handler>(std::move(handler))};
    }

    void unwatch(int descriptor) override {
        if (watches_.erase(descriptor) != 0) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
    }

    TimerId after(Clock::duration delay, Handler handler) override {
        const Clock::time_point due = now() + delay;
        timers_.emplace(std::pair(due, ++last_timer_), std::move(handler));
        due_times_.emplace(last_timer_, due);
        return last_timer_;
    }

    void cancel(TimerId timer) override {
        if (const auto due = due_times_.extract(timer)) timers_.erase({due.mapped(), timer});
    }

    [[nodiscard]] Clock::time_point now() const override { return Clock::now(); }

  private:
    struct Watch {
        std::uint32_t generation = 0;  // tells an event from that of a closed descriptor with the same number
        std::shared_ptr<Handler> handler;
    };

    void run() {
        pthread_setname_np(pthread_self(), "btl_rdma");
        run_posted();
        std::array<epoll_event, 64> events{};
        while (!stopping_) {
            const int count = epoll_wait(epoll_.get(), events.data(), events.size(), milliseconds_to_sleep());
            // A process that was stopped gets EINTR. It must see the answers that came before its time-outs.
            if (count < 0) continue;
            for (int index = 0; index < count; ++index) dispatch(events[index].data.u64);
            run_timers();
        }
        run_posted();
    }

    [[nodiscard]] int milliseconds_to_sleep() const {
        if (timers_.empty()) return -1;
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(timers_.begin()->first.first - now());
        return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, 3'600'000));
    }

    void dispatch(std::uint64_t tag) {
        const auto found = watches_.find(static_cast<int>(static_cast<std::uint32_t>(tag)));
        if (found == watches_.end() || found->second.generation != tag >> 32) return;
        const std::shared_ptr<Handler> kept = found->second.handler;
        guarded(*kept);
    }

    void run_timers() {
        const Clock::time_point horizon = now();
        while (!timers_.empty() && timers_.begin()->first.first <= horizon) {
            const auto timer = timers_.extract(timers_.begin());
            due_times_.erase(timer.key().second);
            guarded(timer.mapped());
        }
    }

    void run_posted() {
        eventfd_t rings = 0;
        eventfd_read(bell_.get(), &rings);
        std::vector<Handler> batch;
        {
            const std::lock_guard lock(mutex_);
            batch.swap(posted_);
        }
        for (const Handler& handler : batch) guarded(handler);
    }

    void guarded(const Handler& handler) {
        try {
            handler();
        } catch (const std::exception& error) {
            on_error_(error.what());
        }
    }

    std::function<void(const char*)> on_error_;
    UniqueFd epoll_;
    UniqueFd bell_;
    std::unordered_map<int, Watch> watches_;
    std::uint32_t generation_ = 0;
    std::map<std::pair<Clock::time_point, TimerId>, Handler> timers_;
    std::unordered_map<TimerId, Clock::time_point> due_times_;
    TimerId last_timer_ = 0;
    bool stopping_ = false;
    std::mutex mutex_;  // guards posted_
    std::vector<Handler> posted_;
    std::thread thread_;
};

}  // namespace

std::unique_ptr<ServiceThread> ServiceThread::create(std::function<void(const char*)> on_error) {
    return std::make_unique<EpollThread>(std::move(on_error));
}

}  // namespace btl_rdma
