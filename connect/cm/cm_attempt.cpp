#include "connect/cm/cm_attempt.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace btl_rdma::cpc {
namespace {

constexpr int kResolveMilliseconds = 2500;
// When a blocking rdma_connect may be cancelled. One that is cancelled just as the host answers closes its
// TCP connection before the peer's driver has accepted it, and Soft-iWARP then frees the peer's listener. So
// the first SYN always has time for its answer, and the limit leaves as much time to the SYN that TCP repeats
// after a second.
constexpr BackgroundCall::Life kCancelledConnect{.shortest = std::chrono::milliseconds(300),
                                                 .longest = std::chrono::milliseconds(1300)};
// An adapter's rdma_connect waits 10 s for a port mapper that is silent, and no signal ends that.
constexpr BackgroundCall::Life kPatientConnect{.shortest = std::chrono::milliseconds(300),
                                               .longest = std::chrono::seconds(30)};
// The InfiniBand CM's reasons for a reject: nobody listens, and the layer above has refused.
constexpr int kInvalidServiceId = 8;
constexpr int kConsumerReject = 28;

std::string error_text(int error_number) { return std::generic_category().message(error_number); }

AttemptFailed connect_error(int error_number) {
    return {cause_of(error_number), "cannot connect: " + error_text(error_number)};
}

}  // namespace

void require_port(const rdma_cm_id& id, const Port& port) {
    if (id.verbs == nullptr) throw Error("the kernel ties the address to no RDMA device");
    const std::string device = ibv_get_device_name(id.verbs->device);
    if (device != port.device_name || id.port_num != port.number) {
        throw Error("the kernel ties the address to " + device + ":" + std::to_string(id.port_num));
    }
}

CmAttempt::CmAttempt(ConnectorKind connector_kind, const Port& local_port, const CpcContext& context, CmId id,
                     Role role)
    : Attempt(connector_kind, local_port),
      context_(context),
      role_(role),
      stage_(role == Role::kAcceptor ? Stage::kReady : Stage::kAddress),
      id_(std::move(id)) {
    id_->context = this;
}

CmAttempt::~CmAttempt() {
    if (stage_ == Stage::kConnected) rdma_disconnect(id());
}

void CmAttempt::resolve(sockaddr_storage source, sockaddr_storage destination) {
    std::uint8_t traffic_class = context_.settings.traffic_class;
    if (traffic_class != 0) {
        check(rdma_set_option(id(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class, sizeof traffic_class),
              "cannot set the traffic class");
    }
    if (rdma_resolve_addr(id(), reinterpret_cast<sockaddr*>(&source),
                          reinterpret_cast<sockaddr*>(&destination), kResolveMilliseconds) != 0) {
        const int error_number = errno;
        throw AttemptFailed(cause_of(error_number),
                            "cannot resolve the address: " + error_text(error_number));
    }
}

Gid CmAttempt::destination_gid() const { return std::bit_cast<Gid>(id_->route.addr.addr.ibaddr.dgid); }

// On InfiniBand the path record comes from the cache, which spares the subnet administrator a query for each
// connection.
void CmAttempt::resolve_route() {
    if (port.kind != PortKind::kInfiniBand || !context_.path_caches.of(port).can_ask())
        return check(rdma_resolve_route(id(), kResolveMilliseconds), "cannot resolve the route");
    lookup_ = std::make_unique<sa::PathLookup>(context_.path_caches.of(port), destination_gid(),
                                               sa::Need::kEssential,
                                               [this](const sa::PathResult& result) { on_path(result); });
}

void CmAttempt::on_path(const sa::PathResult& result) {
    lookup_.reset();
    if (!result.record)
        return end(AttemptFailed(AttemptError::kRouteDead, "the subnet administrator gives no path"));
    ibv_path_data data{};
    data.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
    data.path = result.record->raw;
    if (rdma_set_option(id(), RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof data) != 0)
        end(Error("cannot set the path", errno));
}

void CmAttempt::doubt_route() {
    if (port.kind == PortKind::kInfiniBand && stage_ > Stage::kRoute)
        context_.path_caches.of(port).forget(destination_gid());
}

// If the confirmation was lost, the kernel would otherwise wait four seconds to ask for it again.
void CmAttempt::note_traffic() {
    if (!is_iwarp() && stage_ == Stage::kAnswered) rdma_notify(id(), IBV_EVENT_COMM_EST);
}

void CmAttempt::handle(const CmEvent& event) {
    switch (event.type) {
        case RDMA_CM_EVENT_ADDR_RESOLVED:
            return on_address_resolved();
        case RDMA_CM_EVENT_ROUTE_RESOLVED:
            return on_route_resolved();
        case RDMA_CM_EVENT_CONNECT_RESPONSE:
            return on_response(event);
        case RDMA_CM_EVENT_ESTABLISHED:
            // On iWARP the initiator gets ESTABLISHED in place of CONNECT_RESPONSE.
            if (role_ != Role::kAcceptor) return on_response(event);
            if (advance(Stage::kAnswered, Stage::kConnected)) context_.events.on_confirmed(*this);
            return;
        case RDMA_CM_EVENT_ADDR_ERROR:
        case RDMA_CM_EVENT_ROUTE_ERROR:
        case RDMA_CM_EVENT_CONNECT_ERROR:
        case RDMA_CM_EVENT_UNREACHABLE:
        case RDMA_CM_EVENT_REJECTED:
        case RDMA_CM_EVENT_DISCONNECTED:
        case RDMA_CM_EVENT_DEVICE_REMOVAL:
            return on_failure(event);
        default:
            return;
    }
}

bool CmAttempt::advance(Stage from, Stage to) {
    if (stage_ != from) return false;
    stage_ = to;
    return true;
}

void CmAttempt::end(const Error& error) { context_.events.on_ended(*this, cause_of(error), error.what()); }

void CmAttempt::on_address_resolved() {
    if (!advance(Stage::kAddress, Stage::kRoute)) return;
    try {
        require_port(*id_, port);
        resolve_route();
    } catch (const Error& error) {
        end(error);
    }
}

void CmAttempt::on_route_resolved() {
    if (!advance(Stage::kRoute, Stage::kReady)) return;
    if (role_ == Role::kInitiator) return context_.events.on_resolved(*this);
    try {
        send_probe();
    } catch (const Error& error) {
        end(error);
    }
}

void CmAttempt::on_response(const CmEvent& event) {
    if (!advance(Stage::kRequested, Stage::kAnswered)) return;
    // The reply may come before the rdma_connect that asked for it has returned.
    connecting_.reset();
    if (role_ == Role::kInitiator && event.handshake)
        return context_.events.on_answer(*this, *event.handshake);
    context_.events.on_ended(*this, AttemptError::kDisconnected, "the reply is malformed");
}

void CmAttempt::on_failure(const CmEvent& event) {
    AttemptEvents& events = context_.events;
    const bool was_asking = advance(Stage::kRequested, Stage::kAnswered);
    const std::string status =
        event.status < 0 ? error_text(-event.status) : "status " + std::to_string(event.status);
    switch (event.type) {
        case RDMA_CM_EVENT_REJECTED:
            if (was_asking && role_ == Role::kInitiator && event.handshake &&
                event.handshake->kind == Handshake::Kind::kReject) {
                return events.on_answer(*this, *event.handshake);
            }
            // Soft-iWARP calls a refused TCP connection refused, and the adapters call it reset.
            if (is_iwarp() ? event.status == -ECONNREFUSED || event.status == -ECONNRESET
                           : event.status == kInvalidServiceId) {
                return events.on_ended(*this, AttemptError::kNobodyListens, "nobody listens there");
            }
            if (was_asking && kind == ConnectorKind::kIbcm && event.status == kConsumerReject)
                return events.on_ended(*this, AttemptError::kNotForwarded, "rejected by the peer's kernel");
            return events.on_ended(*this, AttemptError::kDisconnected, "rejected (" + status + ")");
        case RDMA_CM_EVENT_DISCONNECTED:
            return events.on_ended(*this, AttemptError::kDisconnected, "the peer disconnected");
        case RDMA_CM_EVENT_DEVICE_REMOVAL:
            return events.on_ended(*this, AttemptError::kLocalFault, "the device was removed");
        case RDMA_CM_EVENT_ADDR_ERROR:
            return events.on_ended(*this, AttemptError::kNoAnswer, "cannot resolve the address: " + status);
        case RDMA_CM_EVENT_ROUTE_ERROR:
            return events.on_ended(*this, AttemptError::kNoAnswer, "cannot resolve the route: " + status);
        default:
            return events.on_ended(*this, AttemptError::kNoAnswer, "the handshake failed: " + status);
    }
}

// A probe of the peer's host needs a queue pair of its own, since a made-up number could end another queue
// pair's connection.
void CmAttempt::send_probe() {
    const Device& device = *port.device;
    probe_completions_.reset(checked(ibv_create_cq(device.context.get(), 2, nullptr, nullptr, 0),
                                     "cannot create a completion queue"));
    ibv_qp_init_attr shape{};
    shape.send_cq = shape.recv_cq = probe_completions_.get();
    shape.cap = {1, 1, 1, 1, 0};
    shape.qp_type = IBV_QPT_RC;
    probe_queue_pair_.reset(
        checked(ibv_create_qp(device.domain.get(), &shape), "cannot create a queue pair"));
    attach(probe_queue_pair_.get());
    Handshake nothing;
    nothing.read_depth = 1;
    request(nothing);
}

Transition CmAttempt::transition_to(ibv_qp_state state) const {
    Transition transition;
    transition.attributes.qp_state = state;
    check(rdma_init_qp_attr(id(), &transition.attributes, &transition.mask),
          "cannot get a queue pair's attributes");
    return transition;
}

rdma_conn_param CmAttempt::parameters(const HandshakeBytes& bytes, std::uint8_t read_depth) const {
    rdma_conn_param result{};
    result.private_data = bytes.data();
    result.private_data_len = bytes.size();
    result.responder_resources = result.initiator_depth = read_depth;
    result.retry_count = context_.settings.retry_count;
    result.rnr_retry_count = kRetryForEver;
    result.srq = queue_pair_->srq != nullptr;
    result.qp_num = queue_pair_->qp_num;
    return result;
}

void CmAttempt::attach(ibv_qp* queue_pair) {
    queue_pair_ = queue_pair;
    move_to_init(queue_pair, transition_to(IBV_QPS_INIT), port);
}

void CmAttempt::make_ready(const Handshake& reply) {
    if (is_iwarp()) return;  // the kernel moves an iWARP queue pair to RTS itself
    Transition receive = transition_to(IBV_QPS_RTR);
    ibv_ah_attr& vector = receive.attributes.ah_attr;
    // The connection manager takes the port's default version of RoCE, whichever entry the user chose.
    if (port.is_gid_index_forced) vector.grh.sgid_index = port.bindings.front().gid_index;
    move_to_receive(queue_pair_, receive, reply, context_.settings);
    move_to_send(queue_pair_, transition_to(IBV_QPS_RTS), reply, context_.settings);
}

void CmAttempt::request(const Handshake& request) {
    request_ = encode(request);
    offer_ = parameters(request_, request.read_depth);
    const auto connect = [this] { return rdma_connect(id(), &offer_) == 0 ? 0 : errno; };
    if (const Capabilities& capabilities = port.device->capabilities; capabilities.connect_may_block) {
        connecting_.emplace(context_.loop,
                            capabilities.connect_must_be_cancelled ? kCancelledConnect : kPatientConnect,
                            connect, [this](int error_number) { on_connect_returned(error_number); });
    } else if (const int error_number = connect()) {
        throw connect_error(error_number);
    }
    stage_ = Stage::kRequested;
}

void CmAttempt::on_connect_returned(int error_number) {
    connecting_.reset();
    if (error_number != 0 && advance(Stage::kRequested, Stage::kAnswered)) end(connect_error(error_number));
}

void CmAttempt::take_reply(const Handshake& reply) { make_ready(reply); }

void CmAttempt::confirm() {
    if (!is_iwarp()) check(rdma_establish(id()), "cannot complete the handshake");
    stage_ = Stage::kConnected;
}

void CmAttempt::accept(const Handshake& reply) {
    make_ready(reply);
    const HandshakeBytes bytes = encode(reply);
    rdma_conn_param terms = parameters(bytes, reply.read_depth);
    stage_ = Stage::kAnswered;
    check(rdma_accept(id(), &terms), "cannot send the reply");
}

void CmAttempt::reject(const Handshake& reject) {
    if (!advance(Stage::kReady, Stage::kAnswered)) return;
    const HandshakeBytes bytes = encode(reject);
    rdma_reject(id(), bytes.data(), bytes.size());
}

}  // namespace btl_rdma::cpc
