#include "btl_rdma/transport/service/device_events.hpp"

#include <fcntl.h>

namespace btl_rdma {
namespace {

void fault(RcConnection& connection, ibv_event_type event) {
    Endpoint::of(connection.endpoint()).on_fault(connection, {Fault::Kind::kDeviceEvent, event});
}

}  // namespace

DeviceEvents::DeviceEvents(const Fabric& fabric, EventLoop& loop, BiasedLock& lock, DeviceTable& devices,
                           EndpointTable& endpoints, Connections& connections, AsyncProgress& progress,
                           Reporter& reporter, FaultTracker& faults)
    : fabric_(fabric),
      loop_(loop),
      lock_(lock),
      devices_(devices),
      endpoints_(endpoints),
      connections_(connections),
      progress_(progress),
      reporter_(reporter),
      faults_(faults) {
    for (const auto& device : fabric.devices) {
        if (device->is_retired) continue;
        const int descriptor = device->context->async_fd;
        check(fcntl(descriptor, F_SETFL, O_NONBLOCK), "watching " + device->name);
        loop.watch(descriptor, EventLoop::Readiness::kReadable, [this, &device] { read_events(*device); });
    }
}

void DeviceEvents::read_events(const Device& device) {
    for (ibv_async_event event{}; ibv_get_async_event(device.context.get(), &event) == 0;
         ibv_ack_async_event(&event))
        on_event(device, event);
    // The descriptor of a device that has been removed stays ready for ever.
    if (errno == EIO || errno == ENODEV) retire(device);
}

void DeviceEvents::on_event(const Device& device, const ibv_async_event& event) {
    switch (event.event_type) {
        case IBV_EVENT_QP_FATAL:
        case IBV_EVENT_QP_REQ_ERR:
        case IBV_EVENT_QP_ACCESS_ERR:
        case IBV_EVENT_QP_LAST_WQE_REACHED: {
            const ServiceGuard guard(lock_);
            if (RcConnection* connection = devices_.find(guard, device.index, event.element.qp->qp_num))
                fault(*connection, event.event_type);
            return;
        }
        // Queues that all connections share cannot be mended either.
        case IBV_EVENT_DEVICE_FATAL:
        case IBV_EVENT_CQ_ERR:
        case IBV_EVENT_SRQ_ERR:
            return retire(device);
        case IBV_EVENT_SRQ_LIMIT_REACHED:
            return on_srq_limit(device);
        case IBV_EVENT_PORT_ERR:
        case IBV_EVENT_PORT_ACTIVE:
        case IBV_EVENT_LID_CHANGE:
        case IBV_EVENT_GID_CHANGE:
        case IBV_EVENT_PKEY_CHANGE:
        case IBV_EVENT_SM_CHANGE:
        case IBV_EVENT_CLIENT_REREGISTER:
            for (const Port& port : fabric_.ports) {
                if (port.device == &device && port.number == event.element.port_num)
                    on_port_event(port, event.event_type);
            }
            return;
        default:
            return;
    }
}

void DeviceEvents::on_port_event(const Port& port, ibv_event_type event) {
    const bool has_new_manager = event == IBV_EVENT_SM_CHANGE || event == IBV_EVENT_CLIENT_REREGISTER;
    const bool has_moved = connections_.refresh_port(port.index, has_new_manager);
    const bool is_down = event == IBV_EVENT_PORT_ERR;
    const ServiceGuard guard(lock_);
    if (is_down) faults_.on_port_down(guard, port, report::Cause::kPortDown);
    if (event == IBV_EVENT_PORT_ACTIVE) faults_.on_port_up(guard, port);
    for (const auto& endpoint : endpoints_.all(guard)) {
        const Fault cause{Fault::Kind::kDeviceEvent, event};
        if (is_down && endpoint->explain_loss(guard, port, cause))
            reporter_.on_link_lost(guard, *endpoint, port, endpoint->faults().remote_port, cause,
                                   report::wall_time());
        // The port may now be the rail that an endpoint lacks.
        if (!is_down && endpoint->is_in_use()) endpoint->schedule_reconcile();
    }
    for (const auto& [number, connection] : devices_.connections(guard, port.device_index)) {
        if (connection->port().index != port.index) continue;
        // A device atomic cannot be redone, so its connection gets the chance to outlast an outage.
        if (has_moved || (is_down && !connection->rail().has_atomic_in_flight())) fault(*connection, event);
    }
}

void DeviceEvents::on_srq_limit(const Device& device) {
    bool has_grown_enough = true;
    {
        const ServiceGuard guard(lock_);
        const DeviceQueues* queues = devices_.queues(device.index);
        if (queues != nullptr && queues->srq() != nullptr)
            has_grown_enough = queues->srq()->on_limit_reached();
    }
    if (!has_grown_enough) progress_.on_receives_low(OnServiceThread(lock_));
}

void DeviceEvents::retire(const Device& device) {
    device.is_retired = true;
    loop_.unwatch(device.context->async_fd);
    const ServiceGuard guard(lock_);
    if (DeviceQueues* queues = devices_.queues(device.index)) progress_.unwatch(guard, *queues);
    reporter_.on_device_retired(guard, device, "it has failed, been reset or been removed");
    for (const Port& port : fabric_.ports) {
        if (port.device == &device) faults_.on_port_down(guard, port, report::Cause::kDeviceFailed);
    }
    for (const auto& [number, connection] : devices_.connections(guard, device.index))
        fault(*connection, IBV_EVENT_DEVICE_FATAL);
}

}  // namespace btl_rdma
