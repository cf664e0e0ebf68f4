#include "test/sim/core/wire.hpp"

#include <bit>
#include <cstdio>
#include <optional>
#include <vector>

#include "test/sim/core/dma.hpp"
#include "test/sim/core/links.hpp"
#include "test/sim/core/mailbox.hpp"
#include "test/sim/core/queues.hpp"

namespace btl_rdma::sim {
namespace {

constexpr uint32_t kRouteHeaderBytes = sizeof(ibv_grh);

Outcome unreachable(const char* reason) { return {.wait = Wait::kUnreachable, .reason = reason}; }

const Mr* find_region(const Qp& qp, const Object* pd, uint32_t key, uint32_t (*key_of)(uint32_t)) {
    const auto* mr = static_cast<const Mr*>(find_object(Kind::kMr, qp.device->id, key >> 8));
    return mr && key_of(mr->number) == key && mr->pd == pd ? mr : nullptr;
}

bool covers(const Mr& mr, uint64_t address, uint64_t length) {
    return address >= mr.iova && length <= mr.length && address - mr.iova <= mr.length - length;
}

bool translate_local(const Qp& qp, const Object* pd, std::span<const ibv_sge> list, unsigned access,
                     Buffer& out, uint32_t keyless = 0) {
    out.pid = qp.owner->pid;
    for (const ibv_sge& entry : list) {
        if (keyless >> (&entry - list.data()) & 1) {
            out.add(entry.addr, entry.length);
            continue;
        }
        if (entry.length == 0) continue;
        const Mr* mr = find_region(qp, pd, entry.lkey, local_key);
        if (!mr) {
            broken(Rule::kLocalKey, "QP %#x: %#x is no local key of its domain", qp.number, entry.lkey);
        } else if (!covers(*mr, entry.addr, entry.length)) {
            broken(Rule::kLocalBounds, "QP %#x: %#lx+%u is outside %#lx+%lu", qp.number, entry.addr,
                   entry.length, mr->iova, mr->length);
        } else if (access & ~mr->access & IBV_ACCESS_LOCAL_WRITE) {
            broken(Rule::kLocalAccess, "QP %#x: region %#x lacks local write", qp.number, entry.lkey);
        } else if (access & ~mr->access) {
            broken(Rule::kIwarpReadSink, "QP %#x: the sink of a read lacks remote write", qp.number);
        } else {
            out.add(mr->address + (entry.addr - mr->iova), entry.length);
            continue;
        }
        return false;
    }
    return true;
}

bool responds_in_cqe(const Qp& qp, const Request& request) {
    return qp.ring && fetches(request.wr.opcode) && fits_cqe(request.length, qp.ring->response_room) &&
           (qp.signal_all || (request.wr.send_flags & IBV_SEND_SIGNALED));
}

bool translate_request(const Qp& qp, Request& request, Buffer& out) {
    if (request.wr.send_flags & IBV_SEND_INLINE) {
        out = own_buffer(request.gather(), request.length);
        return true;
    }
    unsigned access = 0;
    if (fetches(request.wr.opcode))
        access = IBV_ACCESS_LOCAL_WRITE | (is_iwarp(qp) ? IBV_ACCESS_REMOTE_WRITE : 0);
    const std::span list(request.gather(), request.wr.num_sge);
    if (!translate_local(qp, qp.pd, list, access, out, request.keyless)) return false;
    if (responds_in_cqe(qp, request)) out = own_buffer(qp.ring->response.data(), request.length);
    return true;
}

bool translate_remote(const Qp& peer, const Request& request, Buffer& out) {
    const ibv_send_wr& wr = request.wr;
    const bool atomic = is_atomic(wr.opcode);
    const uint64_t address = atomic ? wr.wr.atomic.remote_addr : wr.wr.rdma.remote_addr;
    const uint32_t key = atomic ? wr.wr.atomic.rkey : wr.wr.rdma.rkey;
    const unsigned access = atomic               ? IBV_ACCESS_REMOTE_ATOMIC
                            : fetches(wr.opcode) ? IBV_ACCESS_REMOTE_READ
                                                 : IBV_ACCESS_REMOTE_WRITE;
    const char* name = atomic ? "atomic" : fetches(wr.opcode) ? "read" : "write";
    const Mr* mr = find_region(peer, peer.pd, key, remote_key);
    out.pid = peer.owner->pid;
    if (!(peer.attr.qp_access_flags & access)) {
        broken(Rule::kQpAccess, "the target, QP %#x, does not allow remote %s", peer.number, name);
    } else if (request.length == 0) {
        return true;
    } else if (!mr) {
        broken(Rule::kRemoteKey, "%s: %#x is no remote key in the domain of QP %#x", name, key, peer.number);
    } else if (!covers(*mr, address, request.length)) {
        broken(Rule::kRemoteBounds, "%s of %#lx+%lu is outside %#lx+%lu", name, address, request.length,
               mr->iova, mr->length);
    } else if (!(mr->access & access)) {
        broken(Rule::kRemoteAccess, "region %#x does not allow remote %s", key, name);
    } else {
        out.add(mr->address + (address - mr->iova), request.length);
        return true;
    }
    return false;
}

Outcome after_copy(Copied copied, const Qp& qp) {
    if (copied == Copied::kAll) return {};
    if (copied == Copied::kProcessGone) return unreachable("the peer's process has ended");
    broken(Rule::kUnmappedMemory, "QP %#x used registered memory that is no longer mapped", qp.number);
    return {.status = IBV_WC_LOC_PROT_ERR};
}

bool succeeded(const Outcome& outcome) {
    return outcome.status == IBV_WC_SUCCESS && outcome.wait == Wait::kNone;
}

Copied place(const Buffer& from, const Buffer& to) {
    return options().scramble ? copy_scrambled(from, to) : copy_in_order(from, to);
}

// Copies a payload from one host's adapter to another's, and spoils the one that --corrupt picks.
Copied carry(const Qp& qp, const Qp& peer, const Buffer& from, const Buffer& to,
             Copied (*copy)(const Buffer&, const Buffer&)) {
    if (options().corrupt == 0 || qp.device->host == peer.device->host ||
        !options().corrupt_sizes.holds(from.length) || ++fabric().corruptible != options().corrupt) {
        return copy(from, to);
    }
    fprintf(stderr, "sim: corrupted byte %lu of %lu\n", from.length / 2, from.length);
    // It is spoilt before it lands, since a reader may take it as soon as its last byte is there.
    std::vector<uint8_t> payload(from.length);
    const Buffer in_transit = own_buffer(payload.data(), payload.size());
    if (const Copied copied = copy_in_order(from, in_transit); copied != Copied::kAll) return copied;
    payload[payload.size() / 2] ^= 0x10;
    return copy(in_transit, to);
}

void consume_receive(const Qp& qp, const Request& request, Qp& peer, ibv_wc_status status) {
    ReceiveQueue& queue = receives_of(peer);
    Receive* receive = queue.posted.pop();
    ibv_wc wc{};
    wc.wr_id = receive->id;
    wc.status = status;
    wc.opcode = is_send(request.wr.opcode) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
    wc.byte_len = request.length + (qp.type == IBV_QPT_UD ? kRouteHeaderBytes : 0);
    wc.src_qp = qp.number;
    wc.slid = qp.port->lid;
    wc.sl = request.datagram_level;
    wc.pkey_index = peer.attr.pkey_index;
    if (request.datagram_global) wc.wc_flags |= IBV_WC_GRH;
    if (has_immediate(request.wr.opcode)) {
        wc.wc_flags |= IBV_WC_WITH_IMM;
        wc.imm_data = request.wr.imm_data;
    }
    release(receive);
    complete_receive(peer, wc, request.wr.send_flags & IBV_SEND_SOLICITED);
    if (peer.srq && queue.posted.size() + queue.ring.unfetched < peer.srq->limit) {
        peer.srq->limit = 0;
        send_letter(*peer.srq->context, peer.srq, IBV_EVENT_SRQ_LIMIT_REACHED);
    }
}

Outcome deliver_send(const Qp& qp, const Request& request, const Buffer& data, Qp& peer) {
    Receive& receive = *receives_of(peer).posted.front();
    const uint64_t header = qp.type == IBV_QPT_UD ? kRouteHeaderBytes : 0;
    Buffer target;
    if (!translate_local(peer, peer.srq ? peer.srq->pd : peer.pd, {receive.scatter(), receive.count},
                         IBV_ACCESS_LOCAL_WRITE, target)) {
        consume_receive(qp, request, peer, IBV_WC_LOC_PROT_ERR);
        return {.status = IBV_WC_REM_OP_ERR, .peer = &peer};
    }
    if (header + data.length > target.length) {
        broken(Rule::kReceiveLength, "%lu bytes met a receive of %lu", header + data.length, target.length);
        consume_receive(qp, request, peer, IBV_WC_LOC_LEN_ERR);
        return {.status = IBV_WC_REM_INV_REQ_ERR, .peer = &peer, .peer_event = IBV_EVENT_QP_REQ_ERR};
    }
    if (peer.ring && fits_cqe(data.length, peer.ring->payload_room))
        target = own_buffer(peer.ring->payload.data(), data.length);
    else if (peer.ring)
        peer.device->counts.dma_writes += target.slice(header, data.length).count;
    if (peer.ring && request.datagram_global)
        copy_in_order(own_buffer(&request.route_header, header), target.slice(0, header));
    const Outcome outcome =
        after_copy(carry(qp, peer, data, target.slice(header, data.length), copy_in_order), qp);
    if (succeeded(outcome)) consume_receive(qp, request, peer, IBV_WC_SUCCESS);
    return outcome;
}

// Atomic against other requests and not against the target's processors, as IBV_ATOMIC_HCA allows.
Copied apply_atomic(const ibv_send_wr& wr, const Buffer& result, const Buffer& target) {
    uint64_t old = 0;
    Copied copied = copy_in_order(target, own_buffer(&old, sizeof old));
    const bool add = wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    const uint64_t value = add ? old + wr.wr.atomic.compare_add : wr.wr.atomic.swap;
    if (copied == Copied::kAll && (add || old == wr.wr.atomic.compare_add)) {
        copied = copy_in_order(own_buffer(&value, sizeof value), target);
    }
    return copied == Copied::kAll ? copy_in_order(own_buffer(&old, sizeof old), result) : copied;
}

Outcome deliver_one_sided(const Qp& qp, const Request& request, const Buffer& local, Qp& peer) {
    const ibv_send_wr& wr = request.wr;
    const Outcome invalid{
        .status = IBV_WC_REM_INV_REQ_ERR, .peer = &peer, .peer_event = IBV_EVENT_QP_REQ_ERR};
    if (is_atomic(wr.opcode) && (wr.wr.atomic.remote_addr % 8 != 0 || request.length != 8)) {
        broken(Rule::kAtomicAlignment, "an atomic on %#lx+%lu", wr.wr.atomic.remote_addr, request.length);
        return invalid;
    }
    if (fetches(wr.opcode) &&
        (qp.attr.max_rd_atomic == 0 || qp.attr.max_rd_atomic > peer.attr.max_dest_rd_atomic)) {
        broken(Rule::kReadDepth, "QP %#x may have %d reads in flight and its peer serves %d", qp.number,
               qp.attr.max_rd_atomic, peer.attr.max_dest_rd_atomic);
        return invalid;
    }
    Buffer remote;
    if (!translate_remote(peer, request, remote)) {
        return {.status = IBV_WC_REM_ACCESS_ERR, .peer = &peer, .peer_event = IBV_EVENT_QP_ACCESS_ERR};
    }
    if (is_atomic(wr.opcode)) return after_copy(apply_atomic(wr, local, remote), qp);
    const Outcome outcome = after_copy(
        fetches(wr.opcode) ? carry(qp, peer, remote, local, place) : carry(qp, peer, local, remote, place),
        qp);
    if (succeeded(outcome) && has_immediate(wr.opcode)) consume_receive(qp, request, peer, IBV_WC_SUCCESS);
    return outcome;
}

// The first packet of a send lands in a shared receive. An adapter flushes that, and Soft-RoCE loses it.
void cut_shared_receive(const Qp& qp, const Request& request, const Buffer& first_packet, Qp& peer) {
    ReceiveQueue& queue = receives_of(peer);
    Receive* receive = queue.posted.front();
    Buffer target;
    if (translate_local(peer, peer.srq->pd, {receive->scatter(), receive->count}, IBV_ACCESS_LOCAL_WRITE,
                        target) &&
        target.length >= first_packet.length) {
        copy_in_order(first_packet, target.slice(0, first_packet.length));
    }
    peer.iwarp_passive = false;
    if (!peer.device->has(kLosesSharedReceives))
        return consume_receive(qp, request, peer, IBV_WC_WR_FLUSH_ERR);
    --queue.occupied;
    release(queue.posted.pop());
}

// A request that breaks its connection has landed whole, in part, or not at all.
Outcome break_connection(Qp& qp, const Request& request, const Buffer& local, Qp& peer) {
    ++fabric().breaks;
    const uint64_t fate = random_below(3);
    const uint64_t mtu = mtu_bytes(qp.attr.path_mtu);
    trace("QP %#x on %s is broken; its request %s", qp.number, qp.device->name, fate ? "is lost" : "lands");
    Buffer remote;
    if (fate == 0) {
        peer.iwarp_passive = false;  // it has been sent to
        (is_send(request.wr.opcode) ? deliver_send : deliver_one_sided)(qp, request, local, peer);
    } else if (fate == 1 && is_send(request.wr.opcode) && peer.srq && local.length > mtu) {
        cut_shared_receive(qp, request, local.slice(0, mtu), peer);
        if (!peer.device->has(kLosesSharedReceives)) return {.status = IBV_WC_RETRY_EXC_ERR, .peer = &peer};
    } else if (fate == 1 && request.wr.opcode == IBV_WR_RDMA_WRITE &&
               translate_remote(peer, request, remote)) {
        const uint64_t bytes = random_below(local.length);
        const uint64_t offset = options().scramble ? random_below(local.length - bytes + 1) : 0;
        place(local.slice(offset, bytes), remote.slice(offset, bytes));
        if (bytes > 0) peer.iwarp_passive = false;
    } else if (fate == 1 && request.wr.opcode == IBV_WR_RDMA_READ && local.length > mtu &&
               translate_remote(peer, request, remote)) {
        const uint64_t bytes = (1 + random_below((local.length - 1) / mtu)) * mtu;
        place(remote.slice(0, bytes), local.slice(0, bytes));
        // As Soft-RoCE does: some packets land, the read succeeds, and the queue pair fails.
        if (qp.device->has(kShortReads)) return {.peer = &qp};
    }
    return {.status = IBV_WC_RETRY_EXC_ERR, .peer = chance(0.5) ? &peer : nullptr};
}

bool check_partition(const Qp& qp, const Qp& peer) {
    const uint16_t ours = qp.port->pkeys[qp.attr.pkey_index];
    const uint16_t theirs = peer.port->pkeys[peer.attr.pkey_index];
    if (share_partition(ours, theirs)) return true;
    const bool excused = qp.port->tables_changed || peer.port->tables_changed;
    if (qp.wait == Wait::kNone && !excused)
        broken(Rule::kPartition, "P_Key %#x cannot talk to %#x", ours, theirs);
    return false;
}

// A wrong level risks a deadlock and still arrives. One that a former manager gave is no fault, and is
// dropped.
bool check_service_level(const Qp& qp, const Qp& peer) {
    const uint8_t given = service_level_of(*qp.port, *peer.port);
    const uint8_t used = qp.attr.ah_attr.sl;
    if (given == 0 || used == given || qp.port == peer.port) return true;
    if (used != 0 && qp.port->managers != 0) return false;
    if (qp.sent == 0 && qp.wait == Wait::kNone) {
        broken(Rule::kServiceLevel, "QP %#x sends on level %d, and its path has %d", qp.number, used, given);
    }
    return true;
}

// Why the peer would not take a packet from this queue pair, if it would not.
std::optional<Outcome> refusal(const Qp& qp, const Request& request, const Port* port, const Qp* peer) {
    if (!port) return unreachable("no port has the destination address");
    if (!qp.port->up || !port->up) return unreachable("a port is down");
    if (!peer || peer->type != qp.type) return unreachable("the destination has no such queue pair");
    if (peer->attr.qp_state == IBV_QPS_ERR) return unreachable("the peer is in the error state");
    if (peer->attr.qp_state < IBV_QPS_RTR)
        return Outcome{.wait = Wait::kPeerNotReady, .reason = "the peer is not in RTR"};
    if (peer->port != port) return unreachable("the peer is on another port");
    if (qp.type == IBV_QPT_UD) {
        if (request.wr.wr.ud.remote_qkey != peer->attr.qkey) return unreachable("the Q_Key is wrong");
    } else if (peer->attr.dest_qp_num != qp.number || peer->remote_port != qp.port) {
        return unreachable("the peer is connected to something else");
    }
    if (!check_partition(qp, *peer)) return unreachable("the partitions differ");
    if (qp.type != IBV_QPT_RC) return std::nullopt;
    if (!check_service_level(qp, *peer)) return unreachable("the path has another service level now");
    if (((qp.attr.sq_psn + qp.sent - peer->attr.rq_psn - peer->received) & 0xffffff) != 0) {
        if (qp.wait == Wait::kNone && qp.sent == 0 && peer->received == 0) {
            broken(Rule::kSequenceNumber, "sq_psn %#x meets rq_psn %#x", qp.attr.sq_psn, peer->attr.rq_psn);
        }
        return unreachable("the sequence numbers differ");
    }
    if (qp.attr.path_mtu != peer->attr.path_mtu) {
        broken(Rule::kPathMtu, "the ends use %u and %u", mtu_bytes(qp.attr.path_mtu),
               mtu_bytes(peer->attr.path_mtu));
        return Outcome{.status = IBV_WC_REM_INV_REQ_ERR};
    }
    return std::nullopt;
}

// What the payload costs on the two buses, but for a send's landing, which depends on its receive.
void count_dma(const Qp& qp, const Request& request, const Buffer& local, const Qp& peer) {
    const ibv_wr_opcode opcode = request.wr.opcode;
    DeviceCounts& requester = qp.device->counts;
    DeviceCounts& responder = peer.device->counts;
    if (request.length == 0) return;
    if (fetches(opcode)) {
        ++responder.dma_reads;
        if (!responds_in_cqe(qp, request)) requester.dma_writes += local.count;
    } else if (!(request.wr.send_flags & IBV_SEND_INLINE)) {
        requester.dma_reads += local.count - std::popcount(request.keyless);
    }
    if (!is_send(opcode) && opcode != IBV_WR_RDMA_READ) ++responder.dma_writes;
}

// The bytes have landed already, so that the time of the copy is part of their time on the link.
Outcome pace(Qp& qp, Request& request, Qp& peer, Nanoseconds start) {
    const bool read = request.wr.opcode == IBV_WR_RDMA_READ;
    ++qp.device->counts.requests;
    if (is_atomic(request.wr.opcode)) ++qp.device->counts.atomics;
    request.landed = true;
    request.not_before = occupy_link(read ? peer : qp, read ? qp : peer, request.length, start);
    return {.wait = request.not_before ? Wait::kLatency : Wait::kNone};
}

Outcome deliver(Qp& qp, Request& request, const Buffer& local) {
    const bool datagram = qp.type == IBV_QPT_UD;
    const Port* port = datagram ? request.datagram_port : qp.remote_port;
    Qp* peer =
        port ? find_qp(*port->device, datagram ? request.wr.wr.ud.remote_qpn : qp.attr.dest_qp_num) : nullptr;
    if (const auto refused = refusal(qp, request, port, peer)) return *refused;
    const ibv_wr_opcode opcode = request.wr.opcode;
    if ((is_send(opcode) || has_immediate(opcode)) && !has_receive(*peer)) {
        if (!is_iwarp(qp)) return {.wait = Wait::kReceive, .peer = peer};
        broken(Rule::kIwarpOverrun, "a send from QP %#x found no receive at QP %#x", qp.number, peer->number);
        return {.status = IBV_WC_REM_OP_ERR, .peer = peer};
    }
    if (qp.type == IBV_QPT_RC && !is_self_test(qp) && fabric().breaks < options().max_breaks &&
        chance(options().break_chance)) {
        return break_connection(qp, request, local, *peer);
    }
    const Nanoseconds start = request.link_free ? request.link_free : now();
    const Outcome outcome = (is_send(opcode) ? deliver_send : deliver_one_sided)(qp, request, local, *peer);
    if (!succeeded(outcome)) return outcome;
    if (!datagram && peer->attr.qp_state == IBV_QPS_RTR && peer->received == 0) {
        send_letter(*peer->context, peer, IBV_EVENT_COMM_EST);
    }
    if (qp.ring) count_dma(qp, request, local, *peer);
    ++qp.sent;
    ++peer->received;
    return pace(qp, request, *peer, start);
}

}  // namespace

Outcome transmit(Qp& qp, Request& request) {
    if (request.not_before && now() < request.not_before) return {.wait = Wait::kLatency};
    if (request.landed) return {};
    if (request.refusal != IBV_WC_SUCCESS) return {.status = request.refusal};
    Buffer local;
    if (!translate_request(qp, request, local)) return {.status = IBV_WC_LOC_PROT_ERR};
    const Outcome outcome = deliver(qp, request, local);
    if (qp.type == IBV_QPT_RC || request.landed) return outcome;
    // An unreliable sender never learns what became of a packet.
    return {.peer = outcome.wait == Wait::kNone ? outcome.peer : nullptr, .peer_event = outcome.peer_event};
}

Request* complete_early(Qp& qp, Request& request) {
    constexpr uint64_t kMostBuffered = 4 << 20;
    const Request* previous = qp.pending.back();
    if (request.length > kMostBuffered || (previous && !previous->completed)) return nullptr;
    Buffer data;
    if (!translate_request(qp, request, data)) return nullptr;
    Request& copy = *make<Request>(request.length) = request;
    if (copy_in_order(data, own_buffer(copy.gather(), copy.length)) != Copied::kAll) {
        release(&copy);
        return nullptr;
    }
    complete_send(qp, request, IBV_WC_SUCCESS);
    copy.completed = true;
    copy.wr.send_flags |= IBV_SEND_INLINE;
    copy.not_before = now() + static_cast<Nanoseconds>(random_below(milliseconds(2)));
    return &copy;
}

}  // namespace btl_rdma::sim
