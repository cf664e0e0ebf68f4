// Posting work: the checks that a provider makes, or ought to, before the device sees a request.
#include <algorithm>

#include "test/sim/core/queues.hpp"
#include "test/sim/core/wire.hpp"
#include "test/sim/verbs/handles.hpp"

namespace btl_rdma::sim {
namespace {

bool supports(const Qp& qp, ibv_wr_opcode opcode) {
    if (opcode > IBV_WR_ATOMIC_FETCH_AND_ADD) return false;
    if (is_atomic(opcode) && !qp.device->has(kAtomics)) return false;
    if (is_iwarp(qp)) return !has_immediate(opcode);
    if (qp.type == IBV_QPT_UD) return is_send(opcode);
    return qp.type == IBV_QPT_RC || !fetches(opcode);
}

uint64_t length_of(const ibv_send_wr& wr) {
    uint64_t length = 0;
    for (int i = 0; i < wr.num_sge; ++i) length += wr.sg_list[i].length;
    return length;
}

int check_send(const Qp& qp, const ibv_send_wr& wr) {
    const ibv_qp_cap& cap = qp.attr.cap;
    if (qp.attr.qp_state < IBV_QPS_RTS)
        return broken(Rule::kPostState, "a send on QP %#x before RTS", qp.number);
    if (!supports(qp, wr.opcode))
        return broken(Rule::kOpcode, "QP %#x cannot do opcode %d", qp.number, wr.opcode);
    const bool is_inline = wr.send_flags & IBV_SEND_INLINE;
    uint32_t most = cap.max_send_sge;
    if (wr.opcode == IBV_WR_RDMA_READ) most = std::min(most, qp.device->limits.read_scatter);
    if (static_cast<uint32_t>(wr.num_sge) > most) {
        return broken(Rule::kScatterCount, "%d entries on QP %#x, which takes %u", wr.num_sge, qp.number,
                      most);
    }
    const uint64_t length = length_of(wr);
    if (is_inline && (length > cap.max_inline_data || fetches(wr.opcode))) {
        return broken(Rule::kInlineSize, "%lu inline bytes with opcode %d on QP %#x, which takes %u", length,
                      wr.opcode, qp.number, cap.max_inline_data);
    }
    if (length > (qp.type == IBV_QPT_UD ? mtu_bytes(qp.port->mtu) : 1U << 30)) {
        return broken(Rule::kPathMtu, "a message of %lu bytes is more than QP %#x can carry", length,
                      qp.number);
    }
    if (qp.posted - qp.retired >= cap.max_send_wr) {
        broken(Rule::kSendQueueDepth, "all %u slots of QP %#x await a polled completion", cap.max_send_wr,
               qp.number);
        return ENOMEM;
    }
    if (qp.iwarp_passive && qp.received == 0 && qp.attr.qp_state == IBV_QPS_RTS) {
        return broken(Rule::kIwarpFirstSend, "QP %#x accepted its connection and has not yet been sent to",
                      qp.number);
    }
    if (const unsigned depth = qp.attr.max_rd_atomic; qp.device->has(kRefusesExcessReads) &&
                                                      wr.opcode == IBV_WR_RDMA_READ && depth != 0 &&
                                                      qp.last_reads.at(depth - 1) > qp.retired) {
        return broken(Rule::kIwarpQueuedRead, "QP %#x has all its %u reads outstanding", qp.number, depth);
    }
    return 0;
}

Request& make_request(Qp& qp, const ibv_send_wr& wr) {
    const uint64_t length = length_of(wr);
    const bool is_inline = wr.send_flags & IBV_SEND_INLINE;
    Request& request = *make<Request>(is_inline ? length : wr.num_sge * sizeof(ibv_sge));
    request.wr = wr;
    request.length = length;
    request.sequence = ++qp.posted;
    auto* bytes = reinterpret_cast<char*>(request.gather());
    for (int i = 0; i < wr.num_sge; ++i) {
        const ibv_sge& entry = wr.sg_list[i];
        if (is_inline) {
            memcpy(bytes, reinterpret_cast<const void*>(entry.addr),
                   entry.length);  // NOLINT(performance-no-int-to-ptr)
            bytes += entry.length;
        } else {
            request.gather()[i] = entry;
        }
    }
    if (qp.type == IBV_QPT_UD) {
        request.datagram_port = handle_of(wr.wr.ud.ah).port;
        request.datagram_global = handle_of(wr.wr.ud.ah).global;
    }
    if (options().latency_us) {
        request.not_before = now() + static_cast<Nanoseconds>(random_below(options().latency_us * 1000));
    }
    return request;
}

void enqueue_send(Qp& qp, const ibv_send_wr& wr) {
    Request* request = &make_request(qp, wr);
    if (wr.opcode == IBV_WR_RDMA_READ) {
        std::shift_right(qp.last_reads.begin(), qp.last_reads.end(), 1);
        qp.last_reads.front() = request->sequence;
    }
    ++qp.owner->counts.send_requests;
    qp.owner->counts.bytes += request->length;
    if (options().lazy_writes && is_iwarp(qp) && wr.opcode == IBV_WR_RDMA_WRITE &&
        qp.attr.qp_state == IBV_QPS_RTS) {
        if (Request* buffered = complete_early(qp, *request)) {
            release(request);
            request = buffered;
        }
    }
    qp.pending.push(request);
}

// cxgb4 makes one request of a write and a send of 16 bytes, if they are the whole chain. That has no room
// for the write's inline data, nor for the send's fence or its solicited event.
bool is_merged_chain(const ibv_send_wr& first) {
    const ibv_send_wr* second = first.next;
    return second && !second->next && first.opcode == IBV_WR_RDMA_WRITE && length_of(first) != 0 &&
           second->opcode == IBV_WR_SEND && second->num_sge == 1 && length_of(*second) == 16;
}

// The request as the provider hands it to the device.
ibv_send_wr as_built(const Device& device, ibv_send_wr wr, bool merged) {
    if (device.has(kIgnoresInline)) wr.send_flags &= ~IBV_SEND_INLINE;
    if (merged) wr.send_flags &= wr.next ? ~IBV_SEND_INLINE : ~(IBV_SEND_SOLICITED | IBV_SEND_FENCE);
    return wr;
}

int refuse_on_removed(auto* wr, auto** bad) {
    *bad = wr;
    return EIO;
}

int enqueue_receives(ReceiveQueue& queue, Counts& counts, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    ++counts.receive_doorbells;
    for (; wr; wr = wr->next) {
        if (static_cast<uint32_t>(wr->num_sge) > queue.scatter) {
            *bad = wr;
            return broken(Rule::kScatterCount, "%d entries on a receive queue that takes %u", wr->num_sge,
                          queue.scatter);
        }
        if (queue.occupied >= queue.depth) {
            *bad = wr;
            broken(Rule::kReceiveQueueDepth, "all %u slots of a receive queue are taken", queue.depth);
            return ENOMEM;
        }
        Receive& receive = *make<Receive>(wr->num_sge * sizeof(ibv_sge));
        receive.id = wr->wr_id;
        receive.count = wr->num_sge;
        for (int i = 0; i < wr->num_sge; ++i) receive.scatter()[i] = wr->sg_list[i];
        queue.posted.push(&receive);
        ++queue.occupied;
        ++counts.receive_requests;
    }
    return 0;
}

}  // namespace

int post_send(ibv_qp* visible, ibv_send_wr* wr, ibv_send_wr** bad) {
    const Guard guard;
    Qp& qp = shared(visible);
    if (qp.device->removed) return refuse_on_removed(wr, bad);
    ++qp.owner->counts.send_doorbells;
    const bool merged = wr && qp.device->has(kMergesWriteAndSend) && is_merged_chain(*wr);
    int error = 0;
    for (; wr && !error; wr = wr->next) {
        error = check_send(qp, *wr);
        if (error)
            *bad = wr;
        else
            enqueue_send(qp, as_built(*qp.device, *wr, merged));
    }
    if (qp.attr.qp_state == IBV_QPS_ERR)
        fail_qp(qp);
    else if (!qp.stalled)
        run_send_queue(qp);
    return error;
}

int post_receive(ibv_qp* visible, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    const Guard guard;
    Qp& qp = shared(visible);
    if (qp.device->removed) return refuse_on_removed(wr, bad);
    if (qp.srq || (qp.attr.qp_state == IBV_QPS_RESET && !is_iwarp(qp))) {
        *bad = wr;
        return broken(Rule::kPostState, "a receive on QP %#x, which %s", qp.number,
                      qp.srq ? "uses a shared queue" : "is in RESET");
    }
    const int error = enqueue_receives(qp.receives, qp.owner->counts, wr, bad);
    if (qp.attr.qp_state == IBV_QPS_ERR)
        fail_qp(qp);
    else
        receives_were_posted(qp.receives);
    return error;
}

int post_shared_receive(ibv_srq* visible, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    const Guard guard;
    Srq& srq = shared(visible);
    if (srq.context->device->removed) return refuse_on_removed(wr, bad);
    const int error = enqueue_receives(srq.receives, srq.owner->counts, wr, bad);
    receives_were_posted(srq.receives);
    return error;
}

}  // namespace btl_rdma::sim
