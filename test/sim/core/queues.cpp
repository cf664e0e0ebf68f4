#include "test/sim/core/queues.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "test/sim/adapter/queues.hpp"
#include "test/sim/core/connections.hpp"
#include "test/sim/core/gpu_memory.hpp"
#include "test/sim/core/mailbox.hpp"
#include "test/sim/core/pinning.hpp"
#include "test/sim/core/wire.hpp"

namespace btl_rdma::sim {
namespace {

constexpr Nanoseconds kRecheckInterval = milliseconds(20);
// TCP sends seven times, and doubles its wait from 200 ms.
constexpr Nanoseconds kTcpPatience = milliseconds(200) * 127;

ibv_wc_opcode completion_opcode(ibv_wr_opcode opcode) {
    switch (opcode) {
        case IBV_WR_RDMA_WRITE:
        case IBV_WR_RDMA_WRITE_WITH_IMM:
            return IBV_WC_RDMA_WRITE;
        case IBV_WR_RDMA_READ:
            return IBV_WC_RDMA_READ;
        case IBV_WR_ATOMIC_CMP_AND_SWP:
            return IBV_WC_COMP_SWAP;
        case IBV_WR_ATOMIC_FETCH_AND_ADD:
            return IBV_WC_FETCH_ADD;
        default:
            return IBV_WC_SEND;
    }
}

void push_completion(Cq& cq, const Qp& qp, Completion entry, bool solicited) {
    if (cq.overrun) return;
    if (cq.ring ? is_full(cq) : cq.entries.size() == cq.depth) {
        cq.overrun = true;
        broken(Rule::kCqOverrun, "a completion queue of %u entries in process %d is full", cq.depth,
               cq.owner->pid);
        send_letter(*cq.context, &cq, IBV_EVENT_CQ_ERR);
        return;
    }
    entry.wc.qp_num = qp.number;
    entry.epoch = qp.epoch;
    const bool failed = entry.wc.status != IBV_WC_SUCCESS;
    if (failed) {  // these are undefined in a failed completion, so make relying on them show
        entry.wc.opcode = static_cast<ibv_wc_opcode>(0x7f);
        entry.wc.byte_len = 0xdeadbeef;
    }
    if (cq.ring)
        write_cqe(cq, qp, entry, solicited || failed);
    else
        cq.entries.push(&(*make<Completion>() = entry));
    if (cq.armed == Armed::kAny || (cq.armed == Armed::kSolicited && (solicited || failed))) notify(cq);
}

void stop_waiting(Qp& qp) {
    if (qp.stalled) fabric().stalled.remove(&qp);
    qp.stalled = false;
    qp.wait = Wait::kNone;
}

Nanoseconds patience(const Qp& qp, const Outcome& outcome) {
    if (outcome.wait == Wait::kReceive) {
        constexpr uint8_t kRetryForEver = 7;
        const int code = outcome.peer->attr.min_rnr_timer ? outcome.peer->attr.min_rnr_timer : 32;
        const Nanoseconds pause = Nanoseconds{code % 2 && code > 1 ? 15000 : 10000} << code / 2;
        return qp.attr.rnr_retry == kRetryForEver ? kNever : pause * qp.attr.rnr_retry;
    }
    const Nanoseconds cap = options().retry_ms == kUnlimited ? kNever : milliseconds(options().retry_ms);
    if (is_iwarp(qp)) return std::min(kTcpPatience, cap);
    if (qp.attr.timeout == 0) return kNever;
    const Nanoseconds full = (Nanoseconds{4096} << qp.attr.timeout) * (qp.attr.retry_cnt + 1);
    return outcome.wait == Wait::kPeerNotReady ? full : std::min(full, cap);
}

// Parks the queue pair, or returns false if it has waited as long as it may.
bool keep_waiting(Qp& qp, const Outcome& outcome) {
    const Nanoseconds time = now();
    if (outcome.wait == Wait::kLatency) {
        qp.deadline = qp.pending.front()->not_before;
        Nanoseconds& next = fabric().next_delayed;
        next = next ? std::min(next, qp.deadline) : qp.deadline;
    } else {
        qp.pending.front()->link_free = 0;
        if (qp.wait != outcome.wait) {
            if (outcome.wait == Wait::kReceive) ++fabric().hosts[outcome.peer->device->host].rnr_waits;
            const Nanoseconds span = patience(qp, outcome);
            qp.deadline = span == kNever ? kNever : time + span;
        }
        if (time >= qp.deadline) return false;
    }
    qp.wait = outcome.wait;
    if (qp.wait == Wait::kReceive) {
        qp.awaited_queue = &receives_of(*outcome.peer);
        qp.awaited_queue->awaited = true;
    }
    if (!qp.stalled) fabric().stalled.push(&qp);
    qp.stalled = true;
    wake_supervisor_by(std::min(qp.deadline, time + kRecheckInterval));
    return true;
}

Outcome give_up(const Qp& qp, const Outcome& outcome) {
    if (outcome.wait == Wait::kReceive) {
        broken(Rule::kReceiverNotReady, "QP %#x found no receive in %d retries", qp.number,
               qp.attr.rnr_retry);
        return {.status = IBV_WC_RNR_RETRY_EXC_ERR};
    }
    trace("QP %#x on %s gives up: %s", qp.number, qp.device->name, outcome.reason);
    return {.status = IBV_WC_RETRY_EXC_ERR};
}

template <class Predicate>
void run_stalled(Predicate due) {
    for (uint32_t left = fabric().stalled.size(); left > 0; --left) {
        Qp* qp = fabric().stalled.pop();
        if (!qp) return;
        qp->stalled = !due(*qp);
        if (qp->stalled)
            fabric().stalled.push(qp);
        else
            run_send_queue(*qp);
    }
}

// Some providers drop a queue pair's completions with it, and some leave them to be polled.
void purge_completions(const Qp& qp) {
    if (qp.device->link != Link::kInfiniband) return;
    for (Cq* cq : {qp.send_cq, qp.receive_cq}) {
        auto stale =
            cq->entries.extract([&](const Completion& entry) { return entry.wc.qp_num == qp.number; });
        while (Completion* entry = stale.pop()) retire(*cq, *entry);
    }
}

void remove_qp(Qp& qp) {
    reset_qp(qp);
    remove_ring(qp);
    release_all(withdraw_letters(*qp.context, qp));
    --qp.device->counts.queue_pairs;
    --qp.pd->users;
    --qp.send_cq->users;
    --qp.receive_cq->users;
    if (qp.srq) --qp.srq->users;
}

void remove_cq(Cq& cq) {
    remove_ring(cq);
    release_all(std::exchange(cq.entries, {}));
    release_all(withdraw_letters(*cq.context, cq));
    --cq.context->users;
    if (!cq.channel) return;
    release_all(withdraw_letters(*cq.channel, cq));
    --cq.channel->users;
}

}  // namespace

Qp* find_qp(const Device& device, uint32_t number) {
    return static_cast<Qp*>(find_object(Kind::kQp, device.id, number));
}

void notify(Cq& cq) {
    cq.armed = Armed::kNo;
    if (cq.ring) ++cq.ring->events_raised;
    if (cq.channel) send_letter(*cq.channel, &cq, 0);
}

void complete_send(Qp& qp, const Request& request, ibv_wc_status status) {
    const bool signalled = qp.signal_all || (request.wr.send_flags & IBV_SEND_SIGNALED);
    if (request.completed || (status == IBV_WC_SUCCESS && !signalled)) return;
    Completion entry{};
    entry.wc.wr_id = request.wr.wr_id;
    entry.wc.status = status;
    entry.wc.opcode = completion_opcode(request.wr.opcode);
    entry.wc.byte_len = request.length;
    entry.sequence = request.sequence;
    push_completion(*qp.send_cq, qp, entry, false);
}

void complete_receive(Qp& qp, const ibv_wc& wc, bool solicited) {
    Completion entry{};
    entry.wc = wc;
    entry.receive = true;
    entry.srq_number = qp.srq ? qp.srq->number : 0;
    push_completion(*qp.receive_cq, qp, entry, solicited);
}

void retire(const Cq& cq, Completion& completion) {
    if (completion.srq_number) {
        auto* srq = static_cast<Srq*>(find_object(Kind::kSrq, 0, completion.srq_number));
        if (srq) --srq->receives.occupied;
    } else if (Qp* qp = find_qp(fabric().devices[cq.scope], completion.wc.qp_num);
               qp && qp->epoch == completion.epoch) {
        if (completion.receive)
            --qp->receives.occupied;
        else
            qp->retired = completion.sequence;
    }
    release(&completion);
}

void run_send_queue(Qp& qp) {
    while (Request* request = qp.pending.front()) {
        Outcome outcome = transmit(qp, *request);
        if (outcome.wait != Wait::kNone) {
            if (keep_waiting(qp, outcome)) return;
            outcome = give_up(qp, outcome);
        }
        stop_waiting(qp);
        qp.pending.pop();
        // A link does not stand idle because nobody looked at the clock in time.
        if (request->landed && request->next) request->next->link_free = request->not_before;
        complete_send(qp, *request, outcome.status);
        const bool unreported = request->completed;
        release(request);
        if (outcome.peer) fail_qp(*outcome.peer, outcome.peer_event);
        if (outcome.status == IBV_WC_SUCCESS) continue;
        if (unreported)
            fail_qp(qp, IBV_EVENT_QP_FATAL);
        else
            fail_qp(qp);
    }
}

bool has_receive(Qp& qp) { return receives_of(qp).posted.size() != 0 || (qp.ring && fetch_receive(qp)); }

void receives_were_posted(ReceiveQueue& queue) {
    if (!queue.awaited) return;
    queue.awaited = false;
    run_stalled([&](const Qp& qp) { return qp.wait == Wait::kReceive && qp.awaited_queue == &queue; });
}

void look_for_receives() {
    run_stalled([](const Qp& qp) { return qp.wait == Wait::kReceive; });
}

void qp_became_ready(const Qp& qp) {
    run_stalled([&](const Qp& other) { return other.attr.dest_qp_num == qp.number; });
}

void note_connection() {
    if (fabric().first_connection) return;
    fabric().first_connection = now();
    wake_supervisor_by(0);
}

void run_delayed() {
    fabric().next_delayed = 0;
    run_stalled([](const Qp& qp) { return qp.wait == Wait::kLatency; });
}

Nanoseconds retry_stalled() {
    run_stalled([](const Qp&) { return true; });
    Nanoseconds next = fabric().stalled.size() ? now() + kRecheckInterval : kNever;
    for (const Qp* qp = fabric().stalled.front(); qp; qp = qp->next) next = std::min(next, qp->deadline);
    return next;
}

void fail_qp(Qp& qp) {
    const bool was_failed = qp.attr.qp_state == IBV_QPS_ERR;
    qp.attr.qp_state = IBV_QPS_ERR;
    stop_waiting(qp);
    while (Request* request = qp.pending.pop()) {
        complete_send(qp, *request, IBV_WC_WR_FLUSH_ERR);
        release(request);
    }
    while (!qp.srq && has_receive(qp)) {
        Receive* receive = qp.receives.posted.pop();
        ibv_wc wc{};
        wc.wr_id = receive->id;
        wc.status = IBV_WC_WR_FLUSH_ERR;
        complete_receive(qp, wc, false);
        release(receive);
    }
    if (qp.srq && !was_failed) send_letter(*qp.context, &qp, IBV_EVENT_QP_LAST_WQE_REACHED);
    close_iwarp_stream(qp);
}

void fail_qp(Qp& qp, ibv_event_type event) {
    if (qp.attr.qp_state != IBV_QPS_ERR) send_letter(*qp.context, &qp, event);
    fail_qp(qp);
}

void reset_qp(Qp& qp) {
    stop_waiting(qp);
    release_all(std::exchange(qp.pending, {}));
    release_all(std::exchange(qp.receives.posted, {}));
    close_iwarp_stream(qp);
    purge_completions(qp);
    const ibv_qp_cap cap = qp.attr.cap;
    qp.attr = {};
    qp.attr.cap = cap;
    qp.remote_port = nullptr;
    qp.retired = qp.posted;
    qp.receives.occupied = qp.sent = qp.received = 0;
    ++qp.epoch;
    rewind_rings(qp);
}

void remove_verbs_object(Object& object) {
    switch (object.kind) {
        case Kind::kQp:
            remove_qp(static_cast<Qp&>(object));
            break;
        case Kind::kCq:
            remove_cq(static_cast<Cq&>(object));
            break;
        case Kind::kSrq: {
            auto& srq = static_cast<Srq&>(object);
            release_all(std::exchange(srq.receives.posted, {}));
            release_all(withdraw_letters(*srq.context, srq));
            --srq.pd->users;
            break;
        }
        case Kind::kMr: {
            const auto& mr = static_cast<Mr&>(object);
            --mr.pd->users;
            if (mr.is_on_gpu && mr.owner->pid == getpid())
                detach({mr.address, mr.length, mr.iova, mr.access, true});
            break;
        }
        case Kind::kAh:
        case Kind::kPd:
            break;
        default:
            close_mailbox(static_cast<Mailbox&>(object));
            return;
    }
    set_pinned(object, 0);
    discard(object);
}

int remove_if_unused(Object& object) {
    if (object.users != 0) {
        broken(Rule::kObjectInUse, "a %s is destroyed while %u objects use it",
               kKindNames[static_cast<size_t>(object.kind)], object.users);
        return EBUSY;
    }
    remove_verbs_object(object);
    return 0;
}

}  // namespace btl_rdma::sim
