#include "test/sim/core/changes.hpp"

#include "test/sim/core/mailbox.hpp"
#include "test/sim/core/queues.hpp"

namespace btl_rdma::sim {
namespace {

void announce(const Device& device, ibv_event_type event, int port_number) {
    for_each_object(Kind::kContext, [&](Object& object) {
        auto& context = static_cast<Mailbox&>(object);
        if (context.device == &device) send_letter(context, nullptr, event, port_number);
    });
}

void announce(const Port& port, ibv_event_type event) { announce(*port.device, event, port.number); }

}  // namespace

void set_port_state(Port& port, bool up) {
    if (port.up == up) return;
    port.up = up;
    trace("n%d %s:%d goes %s", port.device->host + 1, port.device->name, port.number, up ? "up" : "down");
    if (port.device->link == Link::kInfiniband && port.lid == 0) {
        port.lid = unused_lid();
        announce(port, IBV_EVENT_LID_CHANGE);
    }
    announce(port, up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
    retry_stalled();
}

}  // namespace btl_rdma::sim
