#include "test/sim/core/changes.hpp"

#include <algorithm>

#include "test/sim/core/connections.hpp"
#include "test/sim/core/mailbox.hpp"
#include "test/sim/core/pinning.hpp"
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

void cut_off(const auto& uses_old_value) {
    for_each_object(Kind::kQp, [&](Object& object) {
        auto& qp = static_cast<Qp&>(object);
        if (qp.remote_port && uses_old_value(qp)) qp.remote_port = nullptr;
    });
}

void unpin_all(const Device& device) {
    for (const Kind kind : {Kind::kQp, Kind::kSrq, Kind::kCq, Kind::kMr}) {
        for_each_object(kind, [&](Object& object) {
            const uint32_t id =
                kind == Kind::kSrq ? static_cast<Srq&>(object).context->device->id : object.scope;
            if (id == device.id) set_pinned(object, 0);
        });
    }
}

}  // namespace

void set_port_state(Port& port, bool up) {
    if (port.up == up || port.device->removed) return;
    port.up = up;
    trace("n%d %s:%d goes %s", port.device->host + 1, port.device->name, port.number, up ? "up" : "down");
    if (port.device->link == Link::kInfiniband && port.lid == 0) {
        port.lid = unused_lid();
        announce(port, IBV_EVENT_LID_CHANGE);
    }
    announce(port, up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
    retry_stalled();
}

void change_lid(Port& port) {
    port.lid = unused_lid();
    cut_off([&](const Qp& qp) { return qp.remote_port == &port && !needs_router(*qp.port, port); });
    announce(port, IBV_EVENT_LID_CHANGE);
}

// The link-local entries stay. They are all that InfiniBand has, so there the event tells of nothing.
void move_gids(Port& port) {
    constexpr int kFirstMoved = 2;
    std::rotate(port.gids.begin() + kFirstMoved, port.gids.end() - 6, port.gids.end());
    port.tables_changed = true;
    cut_off([&](const Qp& qp) {
        return qp.port == &port && qp.attr.ah_attr.is_global && qp.attr.ah_attr.grh.sgid_index >= kFirstMoved;
    });
    announce(port, IBV_EVENT_GID_CHANGE);
}

void move_pkeys(Port& port) {
    std::rotate(port.pkeys.begin(), port.pkeys.end() - 1, port.pkeys.end());
    port.tables_changed = true;
    cut_off([&](const Qp& qp) { return qp.port == &port; });
    announce(port, IBV_EVENT_PKEY_CHANGE);
}

void change_manager(Port& port) {
    for (Port& member : all_ports()) {
        if (member.network != port.network) continue;
        ++member.managers;
        if (!member.up) continue;
        announce(member, IBV_EVENT_SM_CHANGE);
        announce(member, IBV_EVENT_CLIENT_REREGISTER);
    }
}

void remove_device(Device& device) {
    if (device.removed) return;
    device.removed = true;
    trace("n%d %s is removed", device.host + 1, device.name);
    for (Port& port : ports_of(device.host)) {
        if (port.device == &device) port.up = false;
    }
    announce(device, IBV_EVENT_DEVICE_FATAL, 0);
    for_each_object(Kind::kCmId, [&](Object& object) {
        auto& id = static_cast<CmId&>(object);
        if (!id.port || id.port->device != &device) return;
        id.state = CmState::kClosed;
        raise_event(id, RDMA_CM_EVENT_DEVICE_REMOVAL);
    });
    // No hardware is left to flush the queues, so their requests never complete.
    for_each_object(Kind::kQp, [&](Object& object) {
        auto& qp = static_cast<Qp&>(object);
        if (qp.device != &device) return;
        reset_qp(qp);
        qp.attr.qp_state = IBV_QPS_ERR;
    });
    for_each_object(Kind::kCompChannel, [&](Object& object) {
        auto& channel = static_cast<Mailbox&>(object);
        if (channel.device == &device) hang_up(channel);
    });
    unpin_all(device);
    retry_stalled();
}

}  // namespace btl_rdma::sim
