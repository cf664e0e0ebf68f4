#include <algorithm>
#include <bit>

#include "test/sim/adapter/queues.hpp"
#include "test/sim/adapter/wqe.hpp"
#include "test/sim/core/queues.hpp"

namespace btl_rdma::sim {
namespace {

// In RESET the record means nothing: libmlx5 clears it only after the step.
uint16_t announced_blocks(const Qp& qp) {
    const SendRing& ring = *qp.ring;
    if (ring.entries == 0 || ring.deaf || qp.device->removed || qp.attr.qp_state == IBV_QPS_RESET) return 0;
    return read_record(qp, ring.record).value_or(ring.fetched) - ring.fetched;
}

bool is_well_framed(const Qp& qp, const WqeHeader& header, uint32_t blocks) {
    const uint16_t index = qp.ring->fetched;
    if (header.index != index) {
        broken(Rule::kWqeFormat, "WQE %u of QP %#x has the index %u", index, qp.number, header.index);
    } else if (header.qp_number != qp.number) {
        broken(Rule::kWqeFormat, "WQE %u of QP %#x names QP %#x", index, qp.number, header.qp_number);
    } else if (header.bytes == 0 || header.bytes >= kLargestWqe || header.blocks() > blocks) {
        broken(Rule::kWqeFormat, "WQE %u of QP %#x has %u bytes, and the record announces %u blocks", index,
               qp.number, header.bytes, blocks);
    } else {
        return true;
    }
    return false;
}

bool may_fetch(const Qp& qp, uint16_t blocks) {
    const SendRing& ring = *qp.ring;
    const uint32_t used = static_cast<uint16_t>(ring.fetched - ring.reported) + blocks;
    if (qp.attr.qp_state < IBV_QPS_RTS) {
        broken(Rule::kPostState, "a send on QP %#x before RTS", qp.number);
    } else if (used > ring.entries) {
        broken(Rule::kSendQueueDepth, "%u blocks await a completion on QP %#x, which has %u", used, qp.number,
               ring.entries);
    } else {
        return true;
    }
    return false;
}

void spoil_loopback(const Qp& qp, Request& request) {
    if (!is_self_test(qp)) return;
    if (should_fail(Call::kLoopbackData, *qp.owner)) request.landed = true;
    if (should_fail(Call::kLoopbackDoorbell, *qp.owner)) qp.ring->deaf = true;
}

void enqueue(Qp& qp, Request& request, uint8_t opcode, uint16_t blocks) {
    SendRing& ring = *qp.ring;
    const uint16_t index = ring.fetched;
    ring.fetched += blocks;
    request.wr.wr_id = std::bit_cast<uint64_t>(WqeTag{index, ring.fetched, opcode});
    if (options().latency_us) {
        request.not_before = now() + static_cast<Nanoseconds>(random_below(options().latency_us * 1000));
    }
    ++qp.owner->counts.send_requests;
    qp.owner->counts.bytes += request.length;
    spoil_loopback(qp, request);
    if (ring.deaf)
        release(&request);
    else
        qp.pending.push(&request);
}

}  // namespace

uint32_t fetch_requests(Qp& qp) {
    SendRing& ring = *qp.ring;
    uint16_t blocks = announced_blocks(qp);
    if (blocks == 0) return 0;
    ring.sweeps_unrung = 0;
    if (!may_fetch(qp, blocks)) {
        ring.fetched += blocks;
        ring.reported = ring.fetched;
        fail_qp(qp, IBV_EVENT_QP_FATAL);
        return 0;
    }
    uint32_t count = 0;
    for (; blocks != 0; ++count) {
        std::array<char, kLargestWqe> wqe;
        if (!read_blocks(qp, ring.fetched, std::min<uint32_t>(blocks, kLargestWqe / kWqeBlock), wqe.data()))
            break;
        const WqeHeader header(wqe.data());
        // After a bad header, nobody can tell where the next WQE starts.
        const bool framed = is_well_framed(qp, header, blocks);
        const uint16_t taken = framed ? header.blocks() : blocks;
        enqueue(qp,
                framed ? decode_wqe(qp, {wqe.data(), header.bytes}) : refused_request(IBV_WC_LOC_QP_OP_ERR),
                header.opcode, taken);
        blocks -= taken;
    }
    if (qp.attr.qp_state == IBV_QPS_ERR)
        fail_qp(qp);
    else if (!qp.stalled)
        run_send_queue(qp);
    return count;
}

bool has_unfetched_requests(const Qp& qp) { return announced_blocks(qp) != 0; }

void report_missing_doorbell(const Qp& qp) {
    broken(Rule::kMissingDoorbell, "the record of QP %#x announces WQE %u, and the UAR was never written",
           qp.number, qp.ring->fetched);
    qp.ring->deaf = true;
}

}  // namespace btl_rdma::sim
