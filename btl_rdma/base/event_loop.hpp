#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "btl_rdma/base/clock.hpp"

namespace btl_rdma {

// Runs handlers one at a time. Only `post` may be called from another thread once the loop runs.
class EventLoop {
  public:
    using Handler = std::function<void()>;
    using TimerId = std::uint64_t;  // never 0
    enum class Readiness { kReadable, kWritable };

    virtual ~EventLoop() = default;
    virtual void post(Handler handler) = 0;
    // Level-triggered. A second call for a descriptor replaces the first. A handler may unwatch itself.
    virtual void watch(int descriptor, Readiness readiness, Handler handler) = 0;
    virtual void unwatch(int descriptor) = 0;
    virtual TimerId after(Clock::duration delay, Handler handler) = 0;
    virtual void cancel(TimerId timer) = 0;  // a timer that has fired, or 0, is ignored
    [[nodiscard]] virtual Clock::time_point now() const = 0;
};

// The plugin's thread. It sleeps on descriptors, and blocks all signals.
class ServiceThread : public EventLoop {
  public:
    // `on_error` gets, on the thread, the text of any exception that leaves a handler.
    static std::unique_ptr<ServiceThread> create(std::function<void(const char*)> on_error);
    // The thread runs what has been posted before any other handler.
    virtual void start() = 0;
    // Runs what has been posted, then joins. The destructor does the same.
    virtual void stop() = 0;
};

}  // namespace btl_rdma
