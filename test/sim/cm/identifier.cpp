// Channels, identifiers and their events.
#include "test/sim/cm/identifier.hpp"

#include <mutex>
#include <utility>

#include "test/sim/core/mailbox.hpp"

namespace btl_rdma::sim {
namespace {

struct EventHandle {
    rdma_cm_event visible;
    CmOffer offer;
    Object* counted;  // whose destruction waits for this event's acknowledgement
};

// A request's identifier gets its handle when the program first hears of it, and the listener answers for the
// event.
void adopt_request(CmId& id, IdHandle& handle, EventHandle& event) {
    CmId& listener = *find_id(id.listener);
    auto* parent = static_cast<rdma_cm_id*>(listener.handle);
    handle.shared = &id;
    handle.visible.channel = parent->channel;
    handle.visible.context = parent->context;
    handle.visible.ps = parent->ps;
    handle.visible.qp_type = parent->qp_type;
    id.handle = &handle;
    id.listener = 0;
    --listener.waiting_requests;
    --id.unacked;
    ++listener.unacked;
    event.counted = &listener;
    event.visible.listen_id = parent;
}

void react_to(rdma_cm_event& event) {
    rdma_cm_id* id = event.id;
    if (event.event <= RDMA_CM_EVENT_CONNECT_REQUEST) publish(id);
    if (event.event == RDMA_CM_EVENT_REJECTED) stop_queue_pair(id);
    if (event.event != RDMA_CM_EVENT_CONNECT_RESPONSE || !id->qp) return;
    const int error = start_queue_pair(id, nullptr);
    event.event = error ? RDMA_CM_EVENT_CONNECT_ERROR : RDMA_CM_EVENT_ESTABLISHED;
    event.status = -error;
    if (error) return stop_queue_pair(id);
    const Guard guard;
    if (shared(id).state == CmState::kReplyReceived) send_ready(shared(id));
}

int set_id_option(CmId& id, int name, const void* value, size_t length) {
    const bool is_flag = name == RDMA_OPTION_ID_REUSEADDR || name == RDMA_OPTION_ID_AFONLY;
    if (name < RDMA_OPTION_ID_TOS || name > RDMA_OPTION_ID_ACK_TIMEOUT) return ENOSYS;
    if (length != (is_flag ? sizeof(int) : 1)) {
        return broken(Rule::kCmOption, "option %d does not take %zu bytes", name, length);
    }
    const int number = is_flag ? *static_cast<const int*>(value) : *static_cast<const uint8_t*>(value);
    if (name == RDMA_OPTION_ID_TOS) id.type_of_service = number;
    if (name == RDMA_OPTION_ID_REUSEADDR) id.reuses_address = number != 0;
    if (name == RDMA_OPTION_ID_AFONLY) id.ipv6_only = number != 0;
    if (name == RDMA_OPTION_ID_ACK_TIMEOUT) id.ack_timeout = number;
    return 0;
}

int set_path(CmId& id, const void* value, size_t length) {
    constexpr uint32_t kFlags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
    const auto* data = static_cast<const ibv_path_data*>(value);
    if (length == 0 || length % sizeof *data != 0 || data->flags != kFlags) {
        return broken(Rule::kCmOption,
                      "a path must be an ibv_path_data that is primary, for GMPs and both ways");
    }
    if (has_lost_device(id)) return ENODEV;
    if (id.state != CmState::kAddressResolved) {
        return broken(Rule::kCmState, "a path is set on an identifier whose address is not resolved");
    }
    if (id.port->device->link != Link::kInfiniband) return EINVAL;
    const ibv_path_record& record = data->path;
    ibv_ah_attr address{};
    address.dlid = be16toh(record.dlid);
    address.is_global = 1;
    address.grh.dgid = record.dgid;
    address.grh.hop_limit = be32toh(record.flowlabel_hoplimit) & 0xff;
    id.path = {destination(*id.port, address),
               static_cast<ibv_mtu>(record.mtu & 0x3f),
               be16toh(record.pkey),
               static_cast<uint8_t>(be16toh(record.qosclass_sl) & 0xf),
               record.tclass,
               address.grh.hop_limit};
    if (find_gid(*id.port, record.sgid) < 0 || be16toh(record.slid) != id.port->lid)
        id.path.remote_port = nullptr;
    id.state = CmState::kRouteResolved;
    raise_event(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
    return 0;
}

}  // namespace

ibv_context* library_context(Device& device) {
    static std::mutex mutex;
    static std::array<ibv_context*, std::tuple_size_v<decltype(Fabric::devices)>> contexts;
    const std::lock_guard lock(mutex);
    ibv_context*& context = contexts[device.id];
    if (!context) context = open_library_context(device);
    return context;
}

void await_driver(const CmId& id) {
    while (locked([&] { return is_iwarp_adapter(id) && id.state == CmState::kRequestSent; })) block_for(2);
}

int conclude(rdma_cm_id* id, int error) {
    if (error || !id_handle(id).synchronous) return cm_result(error);
    if (id->event) rdma_ack_cm_event(id->event);
    id->event = nullptr;
    if (rdma_get_cm_event(id->channel, &id->event) != 0) return -1;
    return cm_result(id->event->event == RDMA_CM_EVENT_REJECTED ? ECONNREFUSED : -id->event->status);
}

extern "C" {

ibv_context** rdma_get_devices(int* count) {
    const auto devices = devices_of(current_host());
    auto** list = new ibv_context*[devices.size() + 1]();
    int opened = 0;
    for (Device& device : devices) {
        if (ibv_context* context = device.removed ? nullptr : library_context(device))
            list[opened++] = context;
    }
    if (count) *count = opened;
    return list;
}

void rdma_free_devices(ibv_context** list) { delete[] list; }

rdma_event_channel* rdma_create_event_channel() {
    return create<rdma_event_channel, CmChannelHandle>([](CmChannelHandle& handle) {
        handle.shared = open_mailbox(Kind::kCmChannel, &handle);
        if (!handle.shared) return errno;
        handle.visible.fd = handle.shared->fd;
        return 0;
    });
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
    if (destroy_shared(shared(channel)) == 0) delete reinterpret_cast<CmChannelHandle*>(channel);
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** out, void* context, rdma_port_space space) {
    if (space != RDMA_PS_TCP && space != RDMA_PS_IB) return cm_result(EPROTONOSUPPORT);
    rdma_event_channel* used = channel ? channel : rdma_create_event_channel();
    if (!used) return -1;
    auto* created = create<rdma_cm_id, IdHandle>([&](IdHandle& handle) {
        if (should_fail(Call::kCreateId)) return ENOMEM;
        CmId& id = *(handle.shared = &make_object<CmId>(Kind::kCmId, &handle));
        id.channel = &shared(used);
        ++id.channel->users;
        id.host = current_host();
        id.space = space;
        id.ack_timeout = 19;
        handle.synchronous = !channel;
        handle.visible.channel = used;
        handle.visible.context = context;
        handle.visible.ps = space;
        handle.visible.qp_type = IBV_QPT_RC;
        return 0;
    });
    if (!created && !channel) rdma_destroy_event_channel(used);
    if (created) *out = created;
    return cm_result(created ? 0 : ENOMEM);
}

int rdma_destroy_id(rdma_cm_id* id) {
    if (id->event) rdma_ack_cm_event(id->event);
    locked([id] { return shared(id).abandoned = true; });
    await_driver(shared(id));
    once_acknowledged(shared(id), [id] { remove_id(shared(id)); });
    if (id_handle(id).synchronous) rdma_destroy_event_channel(id->channel);
    delete &id_handle(id);
    return 0;
}

int rdma_migrate_id(rdma_cm_id* visible, rdma_event_channel* channel) {
    if (!channel || id_handle(visible).synchronous) return cm_result(EOPNOTSUPP);
    CmId& id = shared(visible);
    once_acknowledged(id, [&] {
        Queue<Letter> letters = withdraw_letters(*id.channel, id);
        --id.channel->users;
        id.channel = &shared(channel);
        ++id.channel->users;
        while (Letter* letter = letters.pop()) send_letter(*id.channel, *letter);
        visible->channel = channel;
    });
    return 0;
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** out) {
    auto* event = new EventHandle{};
    auto* spare = new IdHandle{};  // nothing can be allocated under the lock
    const int result = receive_letter(shared(channel), [&](Letter& letter) {
        auto& id = static_cast<CmId&>(*letter.subject);
        event->counted = &id;
        event->visible.event = static_cast<rdma_cm_event_type>(letter.type);
        event->visible.status = letter.value;
        memcpy(&event->offer, letter.body(), sizeof event->offer);
        if (letter.type == RDMA_CM_EVENT_CONNECT_REQUEST)
            adopt_request(id, *std::exchange(spare, nullptr), *event);
        event->visible.id = static_cast<rdma_cm_id*>(id.handle);
    });
    const int error = errno;
    delete spare;
    if (result != 0) {
        delete event;
        return cm_result(error);
    }
    rdma_conn_param& param = event->visible.param.conn = event->offer.param;
    param.private_data = param.private_data_len ? event->offer.data.data() : nullptr;
    react_to(event->visible);
    *out = &event->visible;
    return 0;
}

int rdma_ack_cm_event(rdma_cm_event* visible) {
    auto* event = reinterpret_cast<EventHandle*>(visible);
    locked([event] { return --event->counted->unacked; });
    delete event;
    return 0;
}

int rdma_set_option(rdma_cm_id* id, int level, int name, void* value, size_t length) {
    const Guard guard;
    if (level == RDMA_OPTION_ID) return cm_result(set_id_option(shared(id), name, value, length));
    const bool is_path = level == RDMA_OPTION_IB && name == RDMA_OPTION_IB_PATH;
    return cm_result(is_path ? set_path(shared(id), value, length) : ENOSYS);
}

}  // extern "C"
}  // namespace btl_rdma::sim
