#include "btl_rdma/transport/service/device_events.hpp"

#include <fcntl.h>

namespace btl_rdma {
namespace {

Fault fault_of(const ibv_async_event& event) { return {Fault::Kind::kDeviceEvent, event.event_type}; }

}  // namespace

DeviceEvents::DeviceEvents(const Fabric& fabric, EventLoop& loop, BiasedLock& lock, DeviceTable& devices,
                           EndpointTable& endpoints, Reporter& reporter)
    : fabric_(fabric), lock_(lock), devices_(devices), endpoints_(endpoints), reporter_(reporter) {
    for (const auto& device : fabric.devices) {
        const int descriptor = device->context->async_fd;
        check(fcntl(descriptor, F_SETFL, O_NONBLOCK), "watching " + device->name);
        loop.watch(descriptor, EventLoop::Readiness::kReadable, [this, &device] { read_events(*device); });
    }
}

void DeviceEvents::read_events(const Device& device) {
    for (ibv_async_event event{}; ibv_get_async_event(device.context.get(), &event) == 0;
         ibv_ack_async_event(&event)) {
        const ServiceGuard guard(lock_);
        note_port_state(guard, device, event);
        fault_connections(guard, device, event);
    }
}

void DeviceEvents::note_port_state(const ServiceGuard& proof, const Device& device,
                                   const ibv_async_event& event) {
    if (event.event_type != IBV_EVENT_PORT_ERR && event.event_type != IBV_EVENT_PORT_ACTIVE) return;
    for (const Port& port : fabric_.ports) {
        if (port.device != &device || port.number != event.element.port_num) continue;
        port_is_down_.at(port.index) = event.event_type == IBV_EVENT_PORT_ERR;
        if (!is_down(port)) continue;
        for (const auto& endpoint : endpoints_.all(proof)) {
            if (endpoint->explain_loss(proof, port, fault_of(event)))
                reporter_.on_link_lost(proof, *endpoint, port, fault_of(event));
        }
    }
}

void DeviceEvents::fault_connections(const ServiceGuard& proof, const Device& device,
                                     const ibv_async_event& event) {
    const auto fault = [&](RcConnection& connection) {
        Endpoint::of(connection.endpoint()).on_fault(connection, fault_of(event));
    };
    switch (event.event_type) {
        case IBV_EVENT_QP_FATAL:
        case IBV_EVENT_QP_REQ_ERR:
        case IBV_EVENT_QP_ACCESS_ERR:
        case IBV_EVENT_QP_LAST_WQE_REACHED:
            if (RcConnection* connection = devices_.find(proof, device.index, event.element.qp->qp_num))
                fault(*connection);
            return;
        case IBV_EVENT_DEVICE_FATAL:
        case IBV_EVENT_CQ_ERR:
        case IBV_EVENT_SRQ_ERR:
            for (const auto& [number, connection] : devices_.connections(proof, device.index))
                fault(*connection);
            return;
        case IBV_EVENT_PORT_ERR:
            for (const auto& [number, connection] : devices_.connections(proof, device.index)) {
                // A device atomic cannot be redone, so its connection gets the chance to outlast the outage.
                if (is_down(connection->port()) && !connection->rail().has_atomic_in_flight())
                    fault(*connection);
            }
            return;
        default:
            return;
    }
}

}  // namespace btl_rdma
