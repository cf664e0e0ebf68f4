#pragma once

#include <memory>

#include "btl_rdma/transport/service/connection_manager.hpp"
#include "btl_rdma/transport/service/device_events.hpp"
#include "btl_rdma/transport/worker/worker.hpp"

namespace btl_rdma {

// Owns the service thread and the classes that run on it. Its own members are for the application's threads.
class Service {
  public:
    // Throws Error.
    Service(const Fabric& fabric, Memory& memory, const TransportSettings& settings, Runtime& runtime,
            Worker& worker);
    ~Service() { stop(); }
    Service(const Service&) = delete;
    Service& operator=(const Service&) = delete;

    // For the members of Connections that any thread may call.
    [[nodiscard]] const Connections& connections() const { return manager_.connections(); }
    void begin_finishing() { reporter_.begin_finishing(); }
    // Has the service thread take a step of ResourceLimits::shed_memory, and waits for it until the deadline
    // at most. True if more may come back. The caller must not hold the lock.
    bool shed_memory(Clock::time_point deadline);
    // Waits until the service thread has taken the assistant, or has dismissed it for null. With
    // `has_one_thread`, the lock becomes kSingle where it can. The caller must not hold the lock. Throws
    // Error.
    void set_assistant(Assistant* assistant, bool has_one_thread);
    void keep_watch() { assistance_.keep_watch(); }

  private:
    // Ends the thread, and then the connections that are left.
    void stop() noexcept;

    BiasedLock& lock_;
    std::unique_ptr<ServiceThread> thread_;
    Reporter reporter_;
    FaultTracker faults_;
    Assistance assistance_;
    AsyncProgress progress_;
    ResourceLimits limits_;
    Housekeeping housekeeping_;
    ConnectionManager manager_;
    DeviceEvents device_events_;
};

}  // namespace btl_rdma
