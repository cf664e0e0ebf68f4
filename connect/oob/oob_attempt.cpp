#include "connect/oob/oob_attempt.hpp"

#include <algorithm>

#include "btl_rdma/base/random.hpp"
#include "connect/queue_pair_setup.hpp"

namespace btl_rdma::cpc {
namespace {

constexpr std::uint8_t kHopLimit = 64;

// Silence on the side channel says nothing of the route.
AttemptFailed on_side_channel(const AttemptFailed& error) {
    return {error.cause() == AttemptError::kNoAnswer ? AttemptError::kSideChannelSilent : error.cause(),
            error.what()};
}

}  // namespace

OobAttempt::OobAttempt(const CpcContext& context, const Port& local_port, std::uint8_t address,
                       std::unique_ptr<Stream> stream)
    : Attempt(ConnectorKind::kOob, local_port),
      context_(context),
      address_(address),
      stream_(std::move(stream)) {
    // Whoever knows a queue pair's sequence number can forge its packets.
    ours_.psn = draw_secret<std::uint32_t>() & kLargest24Bits;
    ours_.lid = port.lid;
    ours_.gid = is_infiniband() ? port.gid : port.addresses.at(address).bytes;
    ours_.closes_socket = stream_->is_scarce();
    ours_.requires_grh = port.requires_grh;
}

Stream::OnEnd OobAttempt::on_end() {
    return [this](const AttemptFailed& error) {
        context_.events.on_ended(*this, on_side_channel(error).cause(), error.what());
    };
}

void OobAttempt::resolve(const sockaddr_storage& side_channel, const Route& route, const Gid& destination) {
    ours_.target_port = route.remote_port;
    ours_.target_address = route.remote_address;
    theirs_.gid = destination;
    steps_left_ = is_infiniband() ? 2 : 1;
    try {
        stream_->connect(
            side_channel, [this] { on_step_done(); }, on_end());
    } catch (const AttemptFailed& error) {
        throw on_side_channel(error);
    }
    if (!is_infiniband()) return;
    lookup_ =
        std::make_unique<sa::PathLookup>(context_.path_caches.of(port), destination, sa::Need::kOptional,
                                         [this](const sa::PathResult& result) { on_path(result); });
}

void OobAttempt::on_path(const sa::PathResult& result) {
    lookup_.reset();
    if (result.is_refused)
        return context_.events.on_ended(*this, AttemptError::kRouteDead,
                                        "the subnet administrator gives no path");
    record_ = result.record;
    on_step_done();
}

void OobAttempt::doubt_route() {
    if (is_infiniband() && record_) context_.path_caches.of(port).forget(record_->destination());
}

void OobAttempt::probe(const sockaddr_storage& side_channel) {
    stream_->connect(
        side_channel,
        [this] { context_.events.on_ended(*this, AttemptError::kDisconnected, "the host answered"); },
        on_end());
}

void OobAttempt::on_step_done() {
    if (--steps_left_ > 0) return;
    if (record_) {
        ours_.service_level = record_->service_level();
        ours_.rate = record_->rate();
    }
    context_.events.on_resolved(*this);
}

void OobAttempt::take(const Frame& request, const std::optional<sa::PathRecord>& record) {
    theirs_ = request;
    record_ = record;
    // The path is reversible, so the initiator's service level and rate hold for both ends.
    ours_.service_level = record ? record->service_level() : request.service_level;
    ours_.rate = request.rate;
}

void OobAttempt::require_path() const {
    if (needs_router() && !record_) {
        throw AttemptFailed(AttemptError::kRouteDead, "only the subnet administrator knows the router to " +
                                                          sa::gid_text(theirs_.gid) +
                                                          ", and it gave no path");
    }
}

ibv_mtu OobAttempt::largest_mtu() const { return record_ ? std::min(port.mtu, record_->mtu()) : port.mtu; }

void OobAttempt::attach(ibv_qp* queue_pair) {
    require_path();
    queue_pair_ = queue_pair;
    ours_.queue_pair = queue_pair->qp_num;
    Transition init;
    init.attributes.port_num = port.number;
    init.attributes.pkey_index = port.pkey_index;
    init.mask |= IBV_QP_PORT | IBV_QP_PKEY_INDEX;
    move_to_init(queue_pair, init, port);
}

void OobAttempt::send(const Handshake& handshake) {
    ours_.handshake = handshake;
    stream_->send(encode(ours_));
}

void OobAttempt::request(const Handshake& request) {
    send(request);
    stream_->expect(
        kFrameBytes, [this](auto bytes) { on_answer(bytes); }, on_end());
}

void OobAttempt::on_answer(std::span<const std::uint8_t> bytes) {
    const std::optional<Frame> answer = parse_frame(bytes);
    if (!answer)
        return context_.events.on_ended(*this, AttemptError::kDisconnected, "the answer is malformed");
    theirs_ = *answer;
    context_.events.on_answer(*this, answer->handshake);
}

void OobAttempt::take_reply(const Handshake& reply) {
    make_ready(reply);
    stream_->expect(0, nullptr, on_end());
}

void OobAttempt::confirm() {
    stream_->send({&kConfirmation, 1});
    watch_for_disconnect();
}

void OobAttempt::accept(const Handshake& reply) {
    make_ready(reply);
    send(reply);
    stream_->expect(
        1, [this](auto bytes) { on_confirmation(bytes); }, on_end());
}

void OobAttempt::on_confirmation(std::span<const std::uint8_t> bytes) {
    if (bytes.front() != kConfirmation)
        return context_.events.on_ended(*this, AttemptError::kDisconnected, "the confirmation is malformed");
    watch_for_disconnect();
    context_.events.on_confirmed(*this);
}

void OobAttempt::reject(const Handshake& reject) {
    // It may go to a stranger, so it tells nothing of the port or the queue pair.
    Frame frame;
    frame.handshake = reject;
    try {
        if (stream_) stream_->send(encode(frame));
    } catch (const AttemptFailed& error) {
        context_.log.trace(std::string("a rejected initiator has left: ") + error.what());
    }
}

// After the handshake the socket carries nothing. It stays open only so that its closing shows that the peer
// has gone, and is closed if either end is short of descriptors.
void OobAttempt::watch_for_disconnect() {
    if (ours_.closes_socket || theirs_.closes_socket) return stream_.reset();
    stream_->expect(0, nullptr, on_end());
}

ibv_ah_attr OobAttempt::address_vector() const {
    ibv_ah_attr vector{};
    vector.port_num = port.number;
    vector.sl = ours_.service_level;
    vector.static_rate = ours_.rate;
    // The peer's own word on its LID is newer than any record.
    if (is_infiniband()) vector.dlid = needs_router() && record_ ? record_->destination_lid() : theirs_.lid;
    if (is_infiniband() && !needs_router() && !ours_.requires_grh && !theirs_.requires_grh) return vector;

    vector.is_global = 1;
    std::ranges::copy(theirs_.gid, vector.grh.dgid.raw);
    vector.grh.sgid_index = is_infiniband() ? port.gid_index : port.bindings.at(address_).gid_index;
    vector.grh.hop_limit = kHopLimit;
    if (record_) {
        vector.grh.flow_label = record_->flow_label();
        vector.grh.traffic_class = record_->traffic_class();
    }
    return vector;
}

void OobAttempt::make_ready(const Handshake& reply) {
    Transition receive;
    receive.attributes.ah_attr = address_vector();
    receive.attributes.path_mtu = reply.mtu;
    receive.attributes.dest_qp_num = theirs_.queue_pair;
    receive.attributes.rq_psn = theirs_.psn;
    receive.mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    move_to_receive(queue_pair_, receive, reply, context_.settings);

    Transition transmit;
    transmit.attributes.sq_psn = ours_.psn;
    transmit.mask |= IBV_QP_SQ_PSN;
    move_to_send(queue_pair_, transmit, reply, context_.settings);
}

}  // namespace btl_rdma::cpc
