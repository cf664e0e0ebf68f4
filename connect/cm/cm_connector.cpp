#include "connect/cm/cm_connector.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <infiniband/ib.h>

#include <cstring>

namespace btl_rdma::cpc {
namespace {

constexpr int kBacklog = 1024;
// The most events that are read at a time, so that a storm of handshakes leaves turns for the event loop's
// other work.
constexpr int kEventsPerTurn = 32;

CmEvent copy_of(const rdma_cm_event& event) {
    CmEvent copy{event.event, event.status, std::nullopt};
    const rdma_conn_param& parameters = event.param.conn;
    if (parameters.private_data != nullptr) {
        copy.handshake = parse_handshake(
            {static_cast<const std::uint8_t*>(parameters.private_data), parameters.private_data_len});
    }
    return copy;
}

}  // namespace

sockaddr_storage ib_address(const Gid& gid, std::uint16_t pkey, std::uint16_t port_number) {
    sockaddr_ib address{};
    address.sib_family = AF_IB;
    address.sib_pkey = htobe16(pkey);
    std::memcpy(&address.sib_addr, gid.data(), gid.size());
    address.sib_sid = htobe64(RDMA_IB_PS_IB | port_number);
    address.sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK | (port_number != 0 ? RDMA_IB_IP_PORT_MASK : 0));
    sockaddr_storage storage{};
    std::memcpy(&storage, &address, sizeof address);
    return storage;
}

CmChannel open_cm_channel() {
    CmChannel channel(
        checked(rdma_create_event_channel(), "cannot open /dev/infiniband/rdma_cm (module rdma_ucm)"));
    check(fcntl(channel->fd, F_SETFL, O_NONBLOCK), "cannot make the event channel non-blocking");
    return channel;
}

CmId create_cm_id(rdma_event_channel& channel, rdma_port_space space) {
    rdma_cm_id* id = nullptr;
    check(rdma_create_id(&channel, &id, nullptr, space), "cannot create a connection identifier");
    return CmId(id);
}

CmId bind_cm_id(rdma_event_channel& channel, rdma_port_space space, sockaddr_storage address,
                const Port& port) {
    CmId id = create_cm_id(channel, space);
    check(rdma_bind_addr(id.get(), reinterpret_cast<sockaddr*>(&address)), "cannot bind the address");
    require_port(*id, port);
    return id;
}

CmConnector::CmConnector(const CpcContext& context, rdma_port_space space)
    : context_(context), space_(space), range_(context.settings.port_range), channel_(open_cm_channel()) {
    context_.loop.watch(channel_->fd, EventLoop::Readiness::kReadable, [this] { read_events(); });
}

CmConnector::~CmConnector() { context_.loop.unwatch(channel_->fd); }

std::uint16_t CmConnector::listen_on(const Port& port,
                                     const std::function<sockaddr_storage(std::uint16_t)>& address_for) {
    return range_.claim([&](std::uint16_t wanted) {
        CmId id = bind_cm_id(*channel_, space_, address_for(wanted), port);
        std::uint8_t traffic_class = context_.settings.traffic_class;
        if (traffic_class != 0) {
            check(rdma_set_option(id.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class,
                                  sizeof traffic_class),
                  "cannot set the traffic class");
        }
        check(rdma_listen(id.get(), kBacklog), "cannot listen");
        const std::uint16_t port_number = ntohs(rdma_get_src_port(id.get()));
        const rdma_cm_id* key = id.get();
        listeners_.emplace(key, Listener{std::move(id), port.index});
        return port_number;
    });
}

void CmConnector::read_events() {
    rdma_cm_event* original = nullptr;
    for (int count = 0; count < kEventsPerTurn && rdma_get_cm_event(channel_.get(), &original) == 0;
         ++count) {
        const CmEvent event = copy_of(*original);
        rdma_cm_id* const id = original->id;
        const rdma_cm_id* const listener = original->listen_id;
        rdma_ack_cm_event(original);
        if (id->context != nullptr) {
            static_cast<CmAttempt*>(id->context)->handle(event);
        } else if (event.type == RDMA_CM_EVENT_CONNECT_REQUEST) {
            on_request(listener, id, event);
        } else if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
            listeners_.erase(id);
        }
    }
}

void CmConnector::on_request(const rdma_cm_id* listener, rdma_cm_id* id, const CmEvent& event) {
    CmId owned(id);  // destroying it rejects the request
    const auto found = listeners_.find(listener);
    if (found == listeners_.end() || !event.handshake) return;
    const Port& port = context_.ports.at(found->second.port_index);
    try {
        require_port(*id, port);
    } catch (const Error& error) {
        return context_.log.trace("refused a request for " + port.name() + ": " + error.what());
    }
    context_.events.on_request(
        std::make_unique<CmAttempt>(kind(), port, context_, std::move(owned), CmAttempt::Role::kAcceptor),
        *event.handshake);
}

}  // namespace btl_rdma::cpc
