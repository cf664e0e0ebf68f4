#include "test/sim/core/connections.hpp"

#include <algorithm>
#include <cerrno>

#include "test/sim/core/mailbox.hpp"
#include "test/sim/core/queues.hpp"

namespace btl_rdma::sim {
namespace {

// Reasons that an InfiniBand reject carries.
constexpr int kRejectTimeout = 4;
constexpr int kRejectNoListener = 8;
constexpr int kRejectStale = 10;
constexpr int kRejectByConsumer = 28;
constexpr Nanoseconds kMostLate = milliseconds(50);
constexpr Nanoseconds kSecond = milliseconds(1000);
// The reply is sent again after this long, and draws a new answer.
constexpr Nanoseconds kReplyRepeat = 4 * kSecond;

void arrive(const CmMessage& message);

void schedule(const CmMessage& message) {
    fabric().cm_messages.push(&(*make<CmMessage>() = message));
    wake_supervisor_by(message.due);
}

CmMessage message_from(const CmId& id, Signal signal, uint32_t to, int status = 0) {
    CmMessage message{};
    message.signal = signal;
    message.to = to;
    message.status = status;
    message.sender = id;
    return message;
}

Nanoseconds answer_timeout() {
    return milliseconds(options().cm_timeout_ms == kUnlimited ? 200 : options().cm_timeout_ms);
}

Nanoseconds request_timeout(const CmId& id) { return id.port->device->request_seconds * kSecond; }

// An adapter's TCP sends again until its driver gives up, unless the run has a time-out of its own.
bool keeps_resending(const CmId& id) { return is_iwarp_adapter(id) && options().cm_timeout_ms == kUnlimited; }

// On whole seconds, so that messages keep their order.
void resend_later(CmMessage message) {
    message.due = (now() / kSecond + 1) * kSecond;
    if (message.due < message.resent_until) schedule(message);
}

bool is_cut_off(const CmId& id) { return !id.path.remote_port || !id.path.remote_port->up || !id.port->up; }

void start_timer(const CmId& id, Signal signal, Nanoseconds span = answer_timeout()) {
    CmMessage timer = message_from(id, signal, id.number);
    timer.awaited_in = id.state;
    timer.due = now() + span;
    schedule(timer);
}

void dispatch(CmId& id, CmMessage message) {
    if (chance(options().cm_late)) {
        id.last_due = std::max(id.last_due, now() + static_cast<Nanoseconds>(random_below(kMostLate)));
    }
    message.due = id.last_due;
    if (message.due)
        schedule(message);
    else
        arrive(message);
}

bool awaits_answer(const CmId& id) {
    return id.state == CmState::kRequestSent || id.state == CmState::kReplySent;
}

// A lost message is lost with all its retransmissions, so whoever waits for it or its answer times out.
void send(CmId& id, Signal signal, int status = 0) {
    CmMessage message = message_from(id, signal, id.peer, status);
    if (is_cut_off(id) || chance(options().cm_lose)) {
        trace("connection message %d from identifier %u is lost", static_cast<int>(signal), id.number);
        if (keeps_resending(id)) {
            message.resent_until = now() + request_timeout(id);
            return resend_later(message);
        }
        if (awaits_answer(id)) start_timer(id, Signal::kTimeout);
        if (const CmId* peer = find_id(id.peer); peer && awaits_answer(*peer))
            start_timer(*peer, Signal::kTimeout);
        return;
    }
    if (signal == Signal::kReady && options().lose_rtu) {
        message.due = now() + kReplyRepeat;
        return schedule(message);
    }
    dispatch(id, message);
    if (signal == Signal::kRequest && chance(options().cm_duplicate)) {
        message.duplicate = true;
        message.to = ++fabric().last_number;
        message.due = now() + static_cast<Nanoseconds>(random_below(kMostLate));
        schedule(message);
    }
}

// InfiniBand messages have a fixed size, so more arrives than was sent.
CmOffer as_received(const CmId& sender, uint8_t padded_length) {
    CmOffer offer = sender.ours;
    if (!is_iwarp(sender)) offer.param.private_data_len = padded_length;
    std::swap(offer.param.responder_resources, offer.param.initiator_depth);
    return offer;
}

// An iWARP adapter tells a TCP reset from an MPA reject, and Soft-iWARP does not.
int reject_status(const CmId& id, int reason) {
    if (!is_iwarp(id)) return reason;
    return is_iwarp_adapter(id) && reason != kRejectByConsumer ? -ECONNRESET : -ECONNREFUSED;
}

void answer_with_reject(const CmMessage& message, int reason) {
    if (message.duplicate) return;
    CmId nobody{};
    nobody.number = message.to;
    nobody.port = message.sender.path.remote_port;
    arrive(message_from(nobody, Signal::kReject, message.sender.number, reject_status(nobody, reason)));
}

CmId* find_listener(const CmId& caller) {
    const Port& port = *caller.path.remote_port;
    for (CmId* id = ids_bound_near(caller.target.port).front(); id; id = id->next) {
        if (id->state != CmState::kListening || id->host != port.device->host) continue;
        if (id->space != caller.space || id->source.port != caller.target.port) continue;
        const bool dual_stack =
            id->source.family == AF_INET6 && caller.target.family == AF_INET && !id->ipv6_only;
        if (id->source.family != caller.target.family && !dual_stack) continue;
        if (is_wildcard(id->source) || same_gid(id->source.gid, caller.target.gid)) return id;
    }
    return nullptr;
}

void request_arrives(const CmMessage& message) {
    const CmId& caller = message.sender;
    if (caller.path.remote_port->device->removed) return;
    CmId* listener = find_listener(caller);
    if (!listener) return answer_with_reject(message, kRejectNoListener);
    // The service is known, but the kernel looks for its listener in the first namespace only.
    if (options().in_namespace && caller.target.family == AF_IB)
        return answer_with_reject(message, kRejectByConsumer);
    if (listener->waiting_requests >= listener->backlog) {
        if (is_iwarp(caller)) return answer_with_reject(message, kRejectByConsumer);
        CmMessage again = message;  // dropped, and sent again for as long as the caller waits
        again.due = now() + kMostLate;
        if (const CmId* live = find_id(caller.number); live && awaits_answer(*live)) schedule(again);
        return;
    }
    CmId& id = *make<CmId>();
    enroll(id, Kind::kCmId, *listener->owner, 0, message.to);
    id.channel = listener->channel;
    ++id.channel->users;
    id.host = listener->host;
    id.space = listener->space;
    id.ack_timeout = caller.ack_timeout;
    id.state = CmState::kRequestReceived;
    id.source = caller.target;
    id.target = caller.source;
    id.port = caller.path.remote_port;
    id.path = caller.path;
    id.path.remote_port = caller.port;
    id.peer = caller.number;
    id.listener = listener->number;
    id.ours.psn = random_below(1 << 24);
    id.theirs = as_received(caller, caller.target.family == AF_IB ? 92 : 56);
    ++listener->waiting_requests;
    raise_event(id, RDMA_CM_EVENT_CONNECT_REQUEST, 0, &id.theirs);
}

Qp* qp_of(const CmId& id) {
    Qp* qp = find_qp(*id.port->device, id.ours.param.qp_num);
    return qp && qp->owner == id.owner ? qp : nullptr;
}

void start_iwarp_stream(const CmId& id, Qp& qp, const CmId& peer, bool passive) {
    qp.attr.qp_state = IBV_QPS_RTS;
    qp.attr.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    qp.attr.dest_qp_num = peer.ours.param.qp_num;
    // The drivers lower it to what the other end serves.
    qp.attr.max_rd_atomic = std::min(id.ours.param.initiator_depth, peer.ours.param.responder_resources);
    qp.attr.max_dest_rd_atomic = id.ours.param.responder_resources;
    qp.attr.path_mtu = id.path.mtu;
    qp.port = id.port;
    qp.remote_port = id.path.remote_port;
    qp.iwarp_id = id.number;
    qp.iwarp_passive = passive;
    note_connection();
}

void end_iwarp_connection(CmId& id, bool by_peer) {
    id.state = CmState::kClosed;
    if (Qp* qp = qp_of(id); qp && qp->iwarp_id == id.number) {
        qp->iwarp_id = 0;
        fail_qp(*qp);
    }
    raise_event(id, RDMA_CM_EVENT_DISCONNECTED);
    if (!by_peer) send(id, Signal::kDisconnect);
}

void reply_arrives(CmId& id, const CmMessage& message) {
    id.theirs = as_received(message.sender, 196);
    if (!is_iwarp(id)) {
        id.state = CmState::kReplyReceived;
        return raise_event(id, RDMA_CM_EVENT_CONNECT_RESPONSE, 0, &id.theirs);
    }
    Qp* qp = qp_of(id);
    if (!qp || qp->attr.qp_state == IBV_QPS_ERR) {
        id.state = CmState::kClosed;
        raise_event(id, RDMA_CM_EVENT_CONNECT_ERROR, -ECONNABORTED);
        return send(id, Signal::kDisconnect);
    }
    id.state = CmState::kEstablished;
    start_iwarp_stream(id, *qp, message.sender, false);
    raise_event(id, RDMA_CM_EVENT_ESTABLISHED, 0, &id.theirs);
}

bool is_connecting(const CmId& id) {
    return id.state >= CmState::kRequestSent && id.state < CmState::kEstablished;
}

void reject_arrives(CmId& id, const CmMessage& message) {
    if (is_iwarp(id) && id.state == CmState::kEstablished) return end_iwarp_connection(id, true);
    if (is_iwarp(id) && id.state != CmState::kRequestSent) return;  // found out on accepting
    if (!is_connecting(id) && id.state != CmState::kEstablished) return;
    id.state = CmState::kClosed;
    const CmOffer offer = as_received(message.sender, 148);
    raise_event(id, RDMA_CM_EVENT_REJECTED, message.status, &offer);
}

void close_connection(CmId& id) {
    id.state = CmState::kClosed;
    start_timer(id, Signal::kTimewaitExit);
}

void disconnect_arrives(CmId& id) {
    if (is_iwarp(id)) {
        if (id.state == CmState::kEstablished) end_iwarp_connection(id, true);
        return;
    }
    if (id.state == CmState::kDisconnectSent) {
        close_connection(id);
        raise_event(id, RDMA_CM_EVENT_DISCONNECTED);
        send(id, Signal::kDisconnectReply);
    } else if (id.state >= CmState::kReplySent && id.state <= CmState::kEstablished) {
        id.state = CmState::kDisconnectReceived;
        raise_event(id, RDMA_CM_EVENT_DISCONNECTED);
    }
}

void time_out(CmId& id) {
    const bool disconnecting = id.state == CmState::kDisconnectSent;
    id.state = CmState::kClosed;
    raise_event(id, disconnecting ? RDMA_CM_EVENT_DISCONNECTED : RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    if (disconnecting) return;
    id.ours.data = {};
    send(id, Signal::kReject, reject_status(id, kRejectTimeout));
}

void resolution_ends(CmId& id, const CmMessage& message) {
    if (message.signal == Signal::kAddressResult) {
        id.state = message.status ? CmState::kBound : CmState::kAddressResolved;
        raise_event(id, message.status ? RDMA_CM_EVENT_ADDR_ERROR : RDMA_CM_EVENT_ADDR_RESOLVED,
                    message.status);
    } else {
        id.state = message.status ? CmState::kAddressResolved : CmState::kRouteResolved;
        raise_event(id, message.status ? RDMA_CM_EVENT_ROUTE_ERROR : RDMA_CM_EVENT_ROUTE_RESOLVED,
                    message.status);
    }
}

void arrive(const CmMessage& message) {
    if (message.resent_until && is_cut_off(message.sender)) return resend_later(message);
    if (message.signal == Signal::kRequest) return request_arrives(message);
    CmId* id = find_id(message.to);
    if (id && has_lost_device(*id)) return;
    const bool expected = id && id->peer == message.sender.number;
    switch (message.signal) {
        case Signal::kAddressResult:
        case Signal::kRouteResult:
            if (id) resolution_ends(*id, message);
            break;
        case Signal::kTimeout:
            if (id && id->state == message.awaited_in) time_out(*id);
            break;
        case Signal::kTimewaitExit:
            if (id) raise_event(*id, RDMA_CM_EVENT_TIMEWAIT_EXIT);
            break;
        case Signal::kReply:
            if (expected && id->state == CmState::kRequestSent)
                reply_arrives(*id, message);
            else
                answer_with_reject(message, kRejectStale);
            break;
        case Signal::kReady:
            if (!expected || id->state != CmState::kReplySent) break;
            id->state = CmState::kEstablished;
            raise_event(*id, RDMA_CM_EVENT_ESTABLISHED);
            break;
        case Signal::kReject:
            if (expected) reject_arrives(*id, message);
            break;
        case Signal::kDisconnect:
            if (expected) disconnect_arrives(*id);
            break;
        case Signal::kDisconnectReply:
            if (!expected || id->state != CmState::kDisconnectSent) break;
            close_connection(*id);
            raise_event(*id, RDMA_CM_EVENT_DISCONNECTED);
            break;
        case Signal::kRequest:
            break;
    }
}

bool is_needless_timer(const CmMessage& message) {
    if (message.signal != Signal::kTimeout) return false;
    const CmId* id = find_id(message.to);
    return !id || id->state != message.awaited_in;
}

// Requests that the program was never told of go with their listener.
void remove_unreported_requests(CmId& listener) {
    while (listener.waiting_requests > 0) {
        const Letter* letter = listener.channel->letters.front();
        const auto request_of = [](const Letter* item) { return static_cast<CmId*>(&*item->subject); };
        while (letter && request_of(letter)->listener != listener.number) letter = letter->next;
        if (!letter) return;
        remove_id(*request_of(letter));
    }
}

}  // namespace

CmId* find_id(uint32_t number) { return static_cast<CmId*>(find_object(Kind::kCmId, 0, number)); }

Queue<CmId>& ids_bound_near(uint16_t port) { return fabric().bound_ids[port % fabric().bound_ids.size()]; }

void raise_event(CmId& id, rdma_cm_event_type type, int status, const CmOffer* offer) {
    if (id.abandoned) return;
    const bool repeatable = type == RDMA_CM_EVENT_REJECTED || type == RDMA_CM_EVENT_DISCONNECTED ||
                            type == RDMA_CM_EVENT_ESTABLISHED;
    for (int copies = repeatable && chance(options().cm_duplicate) ? 2 : 1; copies > 0; --copies) {
        Letter& letter = send_letter(*id.channel, &id, type, status, sizeof(CmOffer));
        if (offer) memcpy(letter.body(), offer, sizeof *offer);
    }
}

void finish_resolution(CmId& id, Signal step, int status) {
    CmMessage message = message_from(id, step, id.number, status);
    if (status != -ETIMEDOUT) return dispatch(id, message);
    message.due = now() + answer_timeout();
    schedule(message);
}

void send_request(CmId& id) {
    id.state = CmState::kRequestSent;
    id.peer = ++fabric().last_number;
    id.ours.psn = random_below(1 << 24);
    if (is_iwarp_adapter(id)) start_timer(id, Signal::kTimeout, request_timeout(id));
    send(id, Signal::kRequest);
}

int send_reply(CmId& id) {
    if (!is_iwarp(id)) {
        id.state = CmState::kReplySent;
        send(id, Signal::kReply);
        return 0;
    }
    Qp* qp = qp_of(id);
    const CmId* caller = find_id(id.peer);
    if (!qp || qp->attr.qp_state > IBV_QPS_RTR) return EINVAL;
    if (!caller || caller->peer != id.number || caller->state != CmState::kRequestSent) {
        id.state = CmState::kClosed;
        return ECONNRESET;
    }
    id.state = CmState::kEstablished;
    start_iwarp_stream(id, *qp, *caller, true);
    raise_event(id, RDMA_CM_EVENT_ESTABLISHED);
    send(id, Signal::kReply);
    return 0;
}

void send_ready(CmId& id) {
    id.state = CmState::kEstablished;
    send(id, Signal::kReady);
}

void send_reject(CmId& id) {
    const int reason = id.state == CmState::kRequestSent ? kRejectTimeout : kRejectByConsumer;
    id.state = CmState::kClosed;
    send(id, Signal::kReject, reject_status(id, reason));
}

void disconnect(CmId& id) {
    if (id.state == CmState::kDisconnectReceived) {
        close_connection(id);
        send(id, Signal::kDisconnectReply);
    } else if (id.state == CmState::kEstablished && is_iwarp(id)) {
        end_iwarp_connection(id, false);
    } else if (id.state == CmState::kEstablished) {
        id.state = CmState::kDisconnectSent;
        start_timer(id, Signal::kTimeout);
        send(id, Signal::kDisconnect);
    }
}

void remove_id(CmId& id) {
    if (id.holds_port) ids_bound_near(id.source.port).remove(&id);
    remove_unreported_requests(id);
    if (CmId* listener = find_id(id.listener)) --listener->waiting_requests;
    if (is_connecting(id)) {
        id.ours.data = {};
        id.ours.param.private_data_len = 0;
        send_reject(id);
    }
    disconnect(id);
    release_all(withdraw_letters(*id.channel, id));
    --id.channel->users;
    discard(id);
}

void close_iwarp_stream(Qp& qp) {
    CmId* id = qp.iwarp_id ? find_id(qp.iwarp_id) : nullptr;
    qp.iwarp_id = 0;
    if (id && id->state == CmState::kEstablished) end_iwarp_connection(*id, false);
}

Nanoseconds deliver_cm_messages() {
    const Nanoseconds time = now();
    auto due = fabric().cm_messages.extract(
        [time](const CmMessage& message) { return message.due <= time || is_needless_timer(message); });
    while (CmMessage* message = due.pop()) {
        arrive(*message);
        release(message);
    }
    Nanoseconds next = kNever;
    for (const CmMessage* item = fabric().cm_messages.front(); item; item = item->next) {
        next = std::min(next, item->due);
    }
    return next;
}

}  // namespace btl_rdma::sim
