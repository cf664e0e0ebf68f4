#include "connect/oob/oob_call.hpp"

#include <algorithm>

#include "connect/queue_pair_setup.hpp"

namespace btl_rdma::cpc {
namespace {

constexpr std::uint8_t kHopLimit = 64;

}  // namespace

OobCall::OobCall(const Surroundings& surroundings, const Port& local_port, std::uint8_t address,
                 std::uint32_t sequence, std::unique_ptr<Stream> stream)
    : Call(ConnectorKind::kOob, local_port),
      surroundings_(surroundings),
      address_(address),
      stream_(std::move(stream)) {
    ours_.sequence = sequence & kLargest24Bits;
    ours_.lid = port.lid;
    ours_.gid = is_infiniband() ? port.gid : port.addresses.at(address).bytes;
    ours_.hangs_up = stream_->is_scarce();
}

Stream::OnEnd OobCall::on_end() {
    return [this](const CallError& error) {
        surroundings_.events.on_ended(*this, error.ending(), error.what());
    };
}

void OobCall::dial(const sockaddr_storage& side_channel, const Route& route, const PortDescription& remote) {
    ours_.target_port = route.remote_port;
    ours_.target_address = route.remote_address;
    theirs_.gid = remote.gid;
    steps_left_ = is_infiniband() ? 2 : 1;
    stream_->connect(
        side_channel, [this] { on_step_done(); }, on_end());
    if (!is_infiniband()) return;
    lookup_ =
        std::make_unique<sa::PathLookup>(surroundings_.paths.of(port), remote.gid, [this](const auto& path) {
            path_ = path;
            lookup_.reset();
            on_step_done();
        });
}

void OobCall::probe(const sockaddr_storage& side_channel) {
    stream_->connect(
        side_channel, [this] { surroundings_.events.on_ended(*this, Ending::kHungUp, "the host answered"); },
        on_end());
}

void OobCall::on_step_done() {
    if (--steps_left_ > 0) return;
    if (path_) {
        ours_.service_level = path_->service_level();
        ours_.rate = path_->rate();
    }
    surroundings_.events.on_dialed(*this);
}

void OobCall::take(const Frame& request, const std::optional<sa::PathRecord>& path) {
    theirs_ = request;
    path_ = path;
    // A path is reversible, so the caller's holds for both ends.
    ours_.service_level = path ? path->service_level() : request.service_level;
    ours_.rate = request.rate;
}

void OobCall::require_path() const {
    if (needs_router() && !path_) {
        throw CallError(Ending::kNoAnswer,
                        "only the subnet administrator knows the router to " + sa::gid_text(theirs_.gid) +
                            ", and it gave no path; the ibcm connector asks it through the kernel");
    }
}

ibv_mtu OobCall::largest_mtu() const { return path_ ? std::min(port.mtu, path_->mtu()) : port.mtu; }

void OobCall::attach(ibv_qp* queue_pair) {
    require_path();
    queue_pair_ = queue_pair;
    ours_.queue_pair = queue_pair->qp_num;
    Transition init;
    init.attributes.port_num = port.number;
    init.attributes.pkey_index = port.pkey_index;
    init.mask |= IBV_QP_PORT | IBV_QP_PKEY_INDEX;
    move_to_init(queue_pair, init, port);
}

void OobCall::send(const Handshake& handshake) {
    ours_.handshake = handshake;
    stream_->send(encode(ours_));
}

void OobCall::request(const Handshake& request) {
    send(request);
    stream_->expect(
        kFrameBytes, [this](auto bytes) { on_answer(bytes); }, on_end());
}

void OobCall::on_answer(std::span<const std::uint8_t> bytes) {
    const std::optional<Frame> answer = parse_frame(bytes);
    if (!answer) return surroundings_.events.on_ended(*this, Ending::kHungUp, "the answer is malformed");
    theirs_ = *answer;
    surroundings_.events.on_answer(*this, answer->handshake);
}

void OobCall::confirm(const Handshake& reply) {
    make_ready(reply);
    stream_->send({&kConfirmation, 1});
    settle();
}

void OobCall::accept(const Handshake& reply) {
    make_ready(reply);
    send(reply);
    stream_->expect(
        1, [this](auto bytes) { on_confirmation(bytes); }, on_end());
}

void OobCall::on_confirmation(std::span<const std::uint8_t> bytes) {
    if (bytes.front() != kConfirmation)
        return surroundings_.events.on_ended(*this, Ending::kHungUp, "the confirmation is malformed");
    settle();
    surroundings_.events.on_confirmed(*this);
}

void OobCall::reject(const Handshake& reject) {
    try {
        if (stream_) send(reject);
    } catch (const CallError& error) {
        surroundings_.log.trace(std::string("a rejected caller has left: ") + error.what());
    }
}

// The socket stays open only so that its end tells of the peer's.
void OobCall::settle() {
    if (ours_.hangs_up || theirs_.hangs_up) return stream_.reset();
    stream_->expect(0, nullptr, on_end());
}

ibv_ah_attr OobCall::address_vector() const {
    ibv_ah_attr vector{};
    vector.port_num = port.number;
    vector.sl = ours_.service_level;
    vector.static_rate = ours_.rate;
    if (is_infiniband()) vector.dlid = path_ ? path_->destination_lid() : theirs_.lid;
    if (is_infiniband() && !needs_router()) return vector;

    vector.is_global = 1;
    std::ranges::copy(theirs_.gid, vector.grh.dgid.raw);
    vector.grh.sgid_index = is_infiniband() ? port.gid_index : port.bindings.at(address_).gid_index;
    vector.grh.hop_limit = kHopLimit;
    if (path_) {
        vector.grh.flow_label = path_->flow_label();
        vector.grh.traffic_class = path_->traffic_class();
    }
    return vector;
}

void OobCall::make_ready(const Handshake& reply) {
    Transition receive;
    receive.attributes.ah_attr = address_vector();
    receive.attributes.path_mtu = reply.mtu;
    receive.attributes.dest_qp_num = theirs_.queue_pair;
    receive.attributes.rq_psn = theirs_.sequence;
    receive.mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    move_to_receive(queue_pair_, receive, reply, surroundings_.settings);

    Transition transmit;
    transmit.attributes.sq_psn = ours_.sequence;
    transmit.mask |= IBV_QP_SQ_PSN;
    move_to_send(queue_pair_, transmit, reply, surroundings_.settings);
}

}  // namespace btl_rdma::cpc
