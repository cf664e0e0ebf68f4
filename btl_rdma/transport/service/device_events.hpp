#pragma once

#include "btl_rdma/transport/service/async_progress.hpp"
#include "btl_rdma/transport/service/fault_tracker.hpp"
#include "btl_rdma/transport/worker/device_table.hpp"
#include "btl_rdma/transport/worker/endpoint_table.hpp"

namespace btl_rdma {

// Reads the devices' asynchronous events. It keeps connect/ up to date on the ports, turns faults into faults
// of the connections that they concern, and retires a device that has failed.
class DeviceEvents {
  public:
    DeviceEvents(const Fabric& fabric, EventLoop& loop, BiasedLock& lock, DeviceTable& devices,
                 EndpointTable& endpoints, Connections& connections, AsyncProgress& progress,
                 Reporter& reporter, FaultTracker& faults);

  private:
    void read_events(const Device& device);
    void on_event(const Device& device, const ibv_async_event& event);
    void on_port_event(const Port& port, ibv_event_type event);
    void on_srq_limit(const Device& device);
    void retire(const Device& device);

    const Fabric& fabric_;
    EventLoop& loop_;
    BiasedLock& lock_;
    DeviceTable& devices_;
    EndpointTable& endpoints_;
    Connections& connections_;
    AsyncProgress& progress_;
    Reporter& reporter_;
    FaultTracker& faults_;
};

}  // namespace btl_rdma
