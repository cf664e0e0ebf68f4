// Devices, their attributes and their asynchronous events.
#include <endian.h>

#include <cstdio>
#include <cstdlib>

#include "test/sim/core/links.hpp"
#include "test/sim/core/mailbox.hpp"
#include "test/sim/core/queues.hpp"
#include "test/sim/verbs/handles.hpp"

#undef ibv_query_port

namespace btl_rdma::sim {
namespace {

// Guarded by the fabric's lock.
std::array<DeviceHandle, std::tuple_size_v<decltype(Fabric::devices)>> device_handles;

// A template, since older headers lack the field for lanes of more than 100 Gbit/s.
void report_speed(const Speed& speed, auto& attr) {
    attr.active_width = speed.width;
    attr.active_speed = std::min(speed.lane_rate, 128U);
    if constexpr (requires { attr.active_speed_ex; }) attr.active_speed_ex = speed.lane_rate;
}

int query_port(ibv_context* context, uint8_t number, ibv_port_attr* out, size_t size) {
    const Port* port = port_of(device_of(context), number);
    if (!port) return report(EINVAL);
    if (port->device->removed) return report(EIO);
    const Link link = port->device->link;
    ibv_port_attr attr{};
    attr.state = port->up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
    attr.phys_state = port->up ? 5 : 2;  // link up, or polling
    attr.max_mtu = IBV_MTU_4096;
    attr.active_mtu = port->mtu;
    attr.gid_tbl_len = link == Link::kIwarp ? 1 : kGidTableLength;
    attr.pkey_tbl_len = link == Link::kInfiniband ? kPkeyTableLength : 1;
    attr.port_cap_flags = IBV_PORT_CM_SUP;
    attr.max_msg_sz = port->device->has(kNoMessageLimit) ? 0 : 1U << 30;
    attr.flags = requires_grh(*port) ? IBV_QPF_GRH_REQUIRED : 0;
    attr.lid = port->lid;
    attr.sm_lid = link == Link::kInfiniband && port->lid ? manager_lid(*port) : 0;
    attr.subnet_timeout = 18;
    attr.max_vl_num = 1;
    report_speed(speed_of(*port->device), attr);
    attr.link_layer = link == Link::kInfiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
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

}  // namespace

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

int destroy_shared(Object& object) {
    const auto remove = [&object] {
        if (object.users != 0) {
            broken(Rule::kObjectInUse, "a %s is destroyed while %u objects use it",
                   kKindNames[static_cast<size_t>(object.kind)], object.users);
            return EBUSY;
        }
        remove_verbs_object(object);
        return 0;
    };
    if (object.users == 0) return once_acknowledged(object, remove);
    const Guard guard;
    return remove();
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

const char* ibv_get_sysfs_path() {
    static thread_local char path[kPathBytes];
    snprintf(path, sizeof path, "%s/n%d", fabric().directory, current_host() + 1);
    return path;
}

ibv_context* ibv_open_device(ibv_device* device) {
    auto* opened = create<verbs_context, ContextHandle>([&](ContextHandle& handle) {
        if (shared(device).removed) return EIO;
        if (should_fail(Call::kOpenDevice)) return ENOMEM;
        handle.shared = open_mailbox(Kind::kContext, &handle);
        if (!handle.shared) return errno;
        handle.shared->device = &shared(device);
        ++shared(device).counts.opens;
        return 0;
    });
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
    const Limits& limits = device.limits;
    if (device.removed) return report(EIO);
    *attr = {};
    snprintf(attr->fw_ver, sizeof attr->fw_ver, "simulated");
    attr->node_guid = htobe64(device.guid);
    attr->sys_image_guid =
        htobe64(options().one_adapter ? devices_of(device.host).front().guid : device.guid);
    attr->vendor_id = device.vendor;
    attr->vendor_part_id = device.part;
    attr->max_mr_size = UINT64_MAX;
    attr->page_size_cap = 0xfffff000;
    attr->max_qp = static_cast<int>(options().device_qps);
    attr->max_cq = attr->max_pd = 1 << 17;
    attr->max_mr = 1 << 20;
    attr->max_qp_wr = static_cast<int>(limits.queue_depth);
    attr->max_sge = static_cast<int>(limits.scatter);
    attr->max_sge_rd = static_cast<int>(limits.read_scatter);
    attr->max_cqe = limits.cq_depth;
    attr->max_qp_rd_atom = attr->max_qp_init_rd_atom = limits.reads_in_flight;
    attr->max_res_rd_atom = attr->max_qp * limits.reads_in_flight;
    if (device.link != Link::kIwarp) {
        attr->device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_PORT_ACTIVE_EVENT;
        attr->max_ah = 1 << 20;
    }
    attr->atomic_cap = device.has(kAtomics) ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE;
    if (limits.srq_depth) {
        attr->max_srq = 1 << 16;
        attr->max_srq_wr = static_cast<int>(limits.srq_depth);
        attr->max_srq_sge = attr->max_sge;
    }
    attr->max_pkeys = device.link == Link::kInfiniband ? kPkeyTableLength : 1;
    attr->local_ca_ack_delay = 15;
    attr->phys_port_cnt = options().ports;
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
