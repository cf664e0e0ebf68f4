// Devices, their attributes and their asynchronous events.
#include <endian.h>

#include <cstdio>
#include <cstdlib>

#include "test/sim/core/attributes.hpp"
#include "test/sim/core/creation.hpp"
#include "test/sim/core/mailbox.hpp"
#include "test/sim/core/queues.hpp"
#include "test/sim/verbs/handles.hpp"

#undef ibv_query_port

namespace btl_rdma::sim {
namespace {

// Guarded by the fabric's lock.
std::array<DeviceHandle, std::tuple_size_v<decltype(Fabric::devices)>> device_handles;

int query_port(ibv_context* context, uint8_t number, ibv_port_attr* out, size_t size) {
    const Port* port = port_of(device_of(context), number);
    if (!port) return report(EINVAL);
    if (port->device->removed) return report(EIO);
    const ibv_port_attr attr = attributes_of(*port);
    memcpy(out, &attr, std::min(size, sizeof attr));
    return 0;
}

const Gid* gid_at(ibv_context* context, uint32_t number, uint32_t index) {
    const Port* port = port_of(device_of(context), number);
    const uint32_t length = device_of(context).link == Link::kIwarp ? 1 : kGidTableLength;
    if (device_of(context).removed) return refuse(EIO);
    return port && index < length ? &port->gids[index] : refuse(EINVAL);
}

Object* subject_of(const ibv_async_event& event) {
    switch (event.event_type) {
        case IBV_EVENT_DEVICE_FATAL:
        case IBV_EVENT_PORT_ACTIVE:
        case IBV_EVENT_PORT_ERR:
        case IBV_EVENT_LID_CHANGE:
        case IBV_EVENT_GID_CHANGE:
        case IBV_EVENT_PKEY_CHANGE:
        case IBV_EVENT_SM_CHANGE:
        case IBV_EVENT_CLIENT_REREGISTER:
            return nullptr;
        case IBV_EVENT_CQ_ERR:
            return &shared(event.element.cq);
        case IBV_EVENT_SRQ_LIMIT_REACHED:
            return &shared(event.element.srq);
        default:
            return &shared(event.element.qp);
    }
}

ibv_device* visible_device(Device& device) {
    const Guard guard;
    DeviceHandle& handle = device_handles[device.id];
    ibv_device& visible = handle.visible;
    if (handle.shared) return &visible;
    handle.shared = &device;
    visible.node_type = device.link == Link::kIwarp ? IBV_NODE_RNIC : IBV_NODE_CA;
    visible.transport_type = device.link == Link::kIwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
    snprintf(visible.name, sizeof visible.name, "%s", device.name);
    snprintf(visible.dev_name, sizeof visible.dev_name, "uverbs-%s", device.name);
    snprintf(visible.ibdev_path, sizeof visible.ibdev_path, "%s/n%d/class/infiniband/%s", fabric().directory,
             device.host + 1, device.name);
    snprintf(visible.dev_path, sizeof visible.dev_path, "%s/n%d/class/infiniband/%s", fabric().directory,
             device.host + 1, device.name);
    return &visible;
}

}  // namespace

ibv_context* open_library_context(Device& device) {
    ibv_context* context = ibv_open_device(visible_device(device));
    const Guard guard;
    if (context) shared(context).library_owned = true;
    return context;
}

int result_of_destroying(const Device& device) {
    return device.removed && !getenv("RDMAV_ALLOW_DISASSOC_DESTROY") ? EIO : 0;
}

extern "C" {

ibv_device** ibv_get_device_list(int* count) {
    const auto devices = devices_of(current_host());
    auto** list = new ibv_device*[devices.size() + 1]();
    int present = 0;
    for (Device& device : devices) {
        if (!device.removed) list[present++] = visible_device(device);
    }
    if (count) *count = present;
    return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }
const char* ibv_get_device_name(ibv_device* device) { return device->name; }
__be64 ibv_get_device_guid(ibv_device* device) { return htobe64(shared(device).guid); }
int ibv_get_device_index(ibv_device* device) { return static_cast<int>(shared(device).id); }

ibv_context* ibv_open_device(ibv_device* device) {
    auto* opened = create<verbs_context, ContextHandle>(
        [&](ContextHandle& handle) { return make_context(shared(device), handle.shared); });
    if (!opened) return nullptr;
    ibv_context& context = opened->context;
    context.device = device;
    context.cmd_fd = -1;
    context.async_fd = shared(&context).fd;
    context.num_comp_vectors = 1;
    context.ops.post_send = post_send;
    context.ops.post_recv = post_receive;
    context.ops.post_srq_recv = post_shared_receive;
    context.ops.poll_cq = poll_cq;
    context.ops.req_notify_cq = arm_cq;
    context.abi_compat = __VERBS_ABI_IS_EXTENDED;  // NOLINT(performance-no-int-to-ptr)
    opened->sz = sizeof *opened;
    opened->query_port = query_port;
    add_extended_verbs(shared(device), *opened);
    return &context;
}

// Closing a context that still has objects is legal. They are left for the count of leaks.
int ibv_close_device(ibv_context* context) {
    {
        const Guard guard;
        if (shared(context).users == 0) remove_verbs_object(shared(context));
    }
    delete &handle_of(context);
    return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* attr) {
    const Device& device = device_of(context);
    if (device.removed) return report(EIO);
    *attr = attributes_of(device);
    return 0;
}

int ibv_query_port(ibv_context* context, uint8_t port, _compat_ibv_port_attr* attr) {
    return query_port(context, port, reinterpret_cast<ibv_port_attr*>(attr), offsetof(ibv_port_attr, flags));
}

int ibv_query_gid(ibv_context* context, uint8_t port, int index, ibv_gid* gid) {
    const Gid* entry = gid_at(context, port, index);
    if (entry) *gid = entry->value;
    return entry ? 0 : -1;
}

// Private to rdma-core, and used by ibv_devinfo.
int ibv_query_gid_type(ibv_context* context, uint8_t port, unsigned index, int* is_roce_v2) {
    const Gid* entry = gid_at(context, port, index);
    if (entry) *is_roce_v2 = entry->type == IBV_GID_TYPE_ROCE_V2;
    return entry ? 0 : -1;
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* out, uint32_t flags,
                      size_t entry_size) {
    const Gid* entry = gid_at(context, port, index);
    if (!entry) return errno;
    if (flags || entry_size < sizeof *out) return EINVAL;
    if (!entry->valid) return ENODATA;
    const Device& device = device_of(context);
    const uint32_t interface = device.link == Link::kInfiniband ? 0 : port_of(device, port)->interface_index;
    *out = {entry->value, index, port, entry->type, interface};
    return 0;
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t most, uint32_t flags,
                             size_t entry_size) {
    if (flags || entry_size != sizeof *entries) return -EINVAL;
    if (device_of(context).removed) return -EIO;
    size_t count = 0;
    for (uint32_t port = 1; port <= options().ports; ++port) {
        for (uint32_t index = 0; index < kGidTableLength; ++index) {
            ibv_gid_entry entry{};
            if (_ibv_query_gid_ex(context, port, index, &entry, 0, sizeof entry) != 0) continue;
            if (count == most) return -EINVAL;
            entries[count++] = entry;
        }
    }
    return static_cast<ssize_t>(count);
}

int ibv_query_pkey(ibv_context* context, uint8_t number, int index, __be16* pkey) {
    const Port* port = port_of(device_of(context), number);
    const int length = device_of(context).link == Link::kInfiniband ? kPkeyTableLength : 1;
    if (!port || index < 0 || index >= length || port->device->removed) {
        errno = port && port->device->removed ? EIO : EINVAL;
        return -1;
    }
    *pkey = htobe16(port->pkeys[index]);
    return 0;
}

int ibv_get_pkey_index(ibv_context* context, uint8_t port, __be16 pkey) {
    __be16 entry = 0;
    for (int index = 0; ibv_query_pkey(context, port, index, &entry) == 0; ++index) {
        if (entry == pkey) return index;
    }
    return -1;
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
    return receive_letter(shared(context), [event](const Letter& letter) {
        event->event_type = static_cast<ibv_event_type>(letter.type);
        if (letter.subject)
            event->element.qp = static_cast<ibv_qp*>(letter.subject->handle);  // or cq, or srq
        else
            event->element.port_num = letter.value;
    });
}

void ibv_ack_async_event(ibv_async_event* event) {
    const Guard guard;
    if (Object* subject = subject_of(*event)) --subject->unacked;
}

}  // extern "C"
}  // namespace btl_rdma::sim
