#include "test/sim/adapter/queues.hpp"
#include "test/sim/adapter/wqe.hpp"
#include "test/sim/core/queues.hpp"

namespace btl_rdma::sim {
namespace {

bool has_announced_receive(const Qp& qp, ReceiveRing& ring) {
    if (ring.entries == 0 || ring.overrun || qp.device->removed) return false;
    ring.unfetched = read_record(qp, ring.record).value_or(ring.fetched) - ring.fetched;
    ring.overrun = ring.unfetched > ring.entries;
    if (ring.overrun) {
        broken(Rule::kReceiveQueueDepth, "%u receives are announced in a queue of %u", ring.unfetched,
               ring.entries);
    }
    return ring.unfetched != 0 && !ring.overrun;
}

// A list that is shorter than its WQE ends with a key that is never given out.
Receive& decode_receive(std::span<const mlx5_wqe_data_seg> segments) {
    size_t count = 0;
    while (count < segments.size() && be32toh(segments[count].lkey) != MLX5_INVALID_LKEY) ++count;
    if (count > kMaxScatter) {
        broken(Rule::kScatterCount, "a receive has %zu entries, above %d", count, kMaxScatter);
        count = kMaxScatter;
    }
    Receive& receive = *make<Receive>(count * sizeof(ibv_sge));
    receive.count = count;
    for (size_t i = 0; i < count; ++i) receive.scatter()[i] = decode_pointer(segments[i]);
    return receive;
}

}  // namespace

bool fetch_receive(Qp& qp) {
    ReceiveQueue& queue = receives_of(qp);
    ReceiveRing& ring = queue.ring;
    if (!has_announced_receive(qp, ring)) return false;
    const uint16_t index = qp.srq ? ring.head : ring.fetched;
    if (qp.srq && index >= ring.entries) {
        broken(Rule::kWqeFormat, "a shared receive queue of %u entries links to entry %u", ring.entries,
               index);
        ring.overrun = true;
        return false;
    }
    std::array<mlx5_wqe_data_seg, kLargestReceiveWqe / kSegmentBytes> wqe;
    if (!read_memory(qp, ring.address_of(index), wqe.data(), ring.stride)) return false;
    std::span<const mlx5_wqe_data_seg> segments(wqe.data(), ring.stride / kSegmentBytes);
    if (qp.srq) {
        mlx5_wqe_srq_next_seg link{};
        memcpy(&link, wqe.data(), sizeof link);
        ring.head = be16toh(link.next_wqe_index);
        segments = segments.subspan(1);
    }
    Receive& receive = decode_receive(segments);
    receive.id = index;
    queue.posted.push(&receive);
    ++ring.fetched;
    --ring.unfetched;
    ++qp.device->counts.dma_reads;
    ++qp.owner->counts.receive_requests;
    return true;
}

}  // namespace btl_rdma::sim
