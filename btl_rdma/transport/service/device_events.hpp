#pragma once

#include <array>

#include "btl_rdma/transport/service/reporter.hpp"
#include "btl_rdma/transport/worker/device_table.hpp"
#include "btl_rdma/transport/worker/endpoint_table.hpp"

namespace btl_rdma {

// Reads the devices' asynchronous events, and turns them into faults of the connections that they concern.
class DeviceEvents {
  public:
    DeviceEvents(const Fabric& fabric, EventLoop& loop, BiasedLock& lock, DeviceTable& devices,
                 EndpointTable& endpoints, Reporter& reporter);

    [[nodiscard]] bool is_down(const Port& port) const { return port_is_down_.at(port.index); }

  private:
    void read_events(const Device& device);
    void note_port_state(const ServiceGuard& proof, const Device& device, const ibv_async_event& event);
    void fault_connections(const ServiceGuard& proof, const Device& device, const ibv_async_event& event);

    const Fabric& fabric_;
    BiasedLock& lock_;
    DeviceTable& devices_;
    EndpointTable& endpoints_;
    Reporter& reporter_;
    std::array<bool, kMaxPorts> port_is_down_{};
};

}  // namespace btl_rdma
