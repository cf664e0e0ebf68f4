#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <string>

#include "btl_rdma/base/event_loop.hpp"
#include "btl_rdma/transport/endpoint/endpoint.hpp"
#include "btl_rdma/transport/worker/settings.hpp"

namespace btl_rdma {

// Null until the peer's modex entry has been fetched.
const PortDescription* find_port(const PeerRoutes* routes, std::uint8_t index);
// "rank 3 on host n2". The caller holds the lock.
std::string describe(const Endpoint& endpoint);
// Both ports, the fault and its likely cause. The history must name a port.
std::string describe_break(const FaultHistory& faults, const PeerRoutes* routes);

// Tells the user what happens to connections, and says each thing once. Writing may block, so text that is
// made under the lock is written after it.
class Reporter {
  public:
    Reporter(EventLoop& loop, Runtime& runtime) : loop_(loop), runtime_(runtime) {}

    // At the end of a job peers vanish as a matter of course, so losses and failures are only traced. Any
    // thread may call this.
    void begin_finishing() { is_finishing_ = true; }
    [[nodiscard]] bool is_finishing() const { return is_finishing_; }

    void trace(const ServiceGuard& proof, std::string line);
    void warn(const ServiceGuard& proof, std::string line);
    // Says which data path the device has, the first time that a connection uses it.
    void on_device_used(const ServiceGuard& proof, const DeviceQueues& queues);
    void on_started(const ServiceGuard& proof, const RcConnection& connection);
    void on_link_lost(const ServiceGuard& proof, const Endpoint& endpoint, const Port& port,
                      std::uint8_t remote_port, const Fault& fault, report::Time time);
    void on_link_back(const ServiceGuard& proof, const Endpoint& endpoint, const Port& port,
                      std::uint8_t remote_port, report::Time time);
    void on_fault(const ServiceGuard& proof, const report::Fault& fault);
    void on_device_retired(const ServiceGuard& proof, const Device& device, const std::string& reason);
    // Writes at once, so the caller must not hold the lock.
    void report_failure(const OnServiceThread& proof, const std::string& message);

  private:
    void warn_of_rail(const ServiceGuard& proof, const Port& port, const std::string& far_end, std::string line);

    EventLoop& loop_;
    Runtime& runtime_;
    std::atomic<bool> is_finishing_ = false;
    bool has_reported_failure_ = false;
    DeviceSet used_devices_ = 0;
    DeviceSet reported_devices_ = 0;
    // For each port that has been reported lost, the other end that it must reach to be back; empty for any.
    std::array<std::optional<std::string>, kMaxPorts> lost_end_;
};

}  // namespace btl_rdma
