#include "test/sim/kernel/doorbells.hpp"

#include "test/sim/adapter/queues.hpp"
#include "test/sim/adapter/wqe.hpp"
#include "test/sim/core/queues.hpp"

namespace btl_rdma::sim {
namespace {

constexpr uint32_t kWord = 8;

// The stores that one thread makes to one half of a register. As in a write-combining buffer, they may
// come in any order. The first word is the doorbell, and anything more a BlueFlame copy.
struct Burst {
    uint32_t context;  // its number, which is never used again
    uint64_t half;
    uint32_t words;  // a bit for each that has come
    std::array<char, kBlueFlameBytes> copy;
    std::array<char, kBlueFlameBytes> wqe;  // as it was in the queue when the doorbell rang
    uint32_t wqe_bytes;                     // 0 if there is nothing to compare
    bool may_save_fetch;
};

[[gnu::tls_model("initial-exec")]] thread_local Burst burst;

uint32_t words_of(uint32_t offset, uint32_t bytes) {
    return ((uint64_t{1} << bytes / kWord) - 1) << offset / kWord;
}

void ring_for_events(const DeviceFile& file, uint32_t page, const Store& store) {
    std::array<uint32_t, 2> words{};
    memcpy(words.data(), store.data.data(), sizeof words);
    const uint32_t command = be32toh(words[0]);
    const uint32_t number = be32toh(words[1]) & 0xffffff;
    auto* cq = static_cast<Cq*>(find_object(Kind::kCq, file.device->id, number));
    ++file.device->counts.doorbells;
    file.device->counts.mmio_bytes += store.size;
    if (!cq || cq->context != file.context || cq->ring->uar->page != page) {
        broken(Rule::kStrayDoorbell, "CQ %#x is armed on a UAR that is not its own", number);
    } else if (read_record(*cq, cq->ring->record + sizeof command) != command) {
        broken(Rule::kEarlyDoorbell, "CQ %#x is armed before its record says so", number);
    } else {
        arm(*cq, command);
    }
}

void ring_for_requests(const DeviceFile& file, uint32_t page) {
    const WqeHeader header(burst.copy.data());
    Qp* qp = find_qp(*file.device, header.qp_number);
    ++file.device->counts.doorbells;
    if (!qp || qp->context != file.context || qp->ring->uar->page != page) {
        broken(Rule::kStrayDoorbell, "QP %#x is rung on a UAR that is not its own", header.qp_number);
        return;
    }
    const SendRing& ring = *qp->ring;
    const uint16_t record = read_record(*qp, ring.record).value_or(0);
    ++qp->owner->counts.send_doorbells;
    if (qp->attr.qp_state == IBV_QPS_RESET) {
        broken(Rule::kPostState, "a send on QP %#x in RESET", qp->number);
    } else if (static_cast<uint16_t>(record - header.index - 1) >= 0x8000 || ring.entries == 0) {
        broken(Rule::kEarlyDoorbell, "WQE %u of QP %#x is rung while the record is at %u", header.index,
               qp->number, record);
    } else {
        read_blocks(*qp, header.index, std::min(kBlueFlameBytes / kWqeBlock, ring.entries), burst.wqe.data());
        const uint32_t bytes = WqeHeader(burst.wqe.data()).bytes;
        burst.wqe_bytes = std::min(bytes, kBlueFlameBytes);
        // The adapter can use a copy only of the very WQE that is next.
        const bool is_next = header.index == ring.fetched;
        const uint32_t fetched = fetch_requests(*qp);
        burst.may_save_fetch = is_next && fetched != 0 && bytes <= kBlueFlameBytes;
        file.device->counts.dma_reads += fetched;
    }
}

void check_copy(const DeviceFile& file) {
    if (burst.words == 1 || burst.wqe_bytes == 0) return;
    for (uint32_t offset = 0; offset < burst.wqe_bytes; offset += kWord) {
        if (!(burst.words & words_of(offset, kWord)) ||
            memcmp(&burst.copy[offset], &burst.wqe[offset], kWord) == 0)
            continue;
        const WqeHeader header(burst.wqe.data());
        broken(Rule::kBlueFlameCopy, "the copy of WQE %u of QP %#x differs at byte %u", header.index,
               header.qp_number, offset);
        burst.wqe_bytes = 0;
        return;
    }
    // Only now is it known that the fetch which the doorbell has counted was not needed.
    const uint32_t whole = words_of(0, (burst.wqe_bytes + kWqeBlock - 1) / kWqeBlock * kWqeBlock);
    if ((burst.words & whole) != whole) return;
    if (burst.may_save_fetch) --file.device->counts.dma_reads;
    burst.wqe_bytes = 0;
}

}  // namespace

void store_to_uar(const DeviceFile& file, uint64_t offset, const Store& store) {
    const Guard guard;
    const uint32_t page = offset / kUarBytes;
    const uint32_t in_page = offset % kUarBytes;
    const uint32_t in_half = offset % kBlueFlameBytes;
    if (file.device->removed) return;
    if (in_page == MLX5_CQ_DOORBELL && store.size == kWord) return ring_for_events(file, page, store);
    if (in_page < kFirstRegister || in_page >= kFirstRegister + 2 * kRegistersPerUar * kBlueFlameBytes ||
        in_half % kWord != 0 || in_half + store.size > kBlueFlameBytes) {
        broken(Rule::kStrayDoorbell, "%u bytes are stored at %#x of a UAR", store.size, in_page);
        return;
    }
    const uint32_t words = words_of(in_half, store.size);
    const bool continues = burst.context == file.context->number && burst.half == offset - in_half;
    // memcpy may store the same bytes twice, and they cross the bus once.
    if (continues && (burst.words & words) == words &&
        memcmp(&burst.copy[in_half], store.data.data(), store.size) == 0)
        return;
    file.device->counts.mmio_bytes += store.size;
    if (!continues || (burst.words & words)) {
        burst = {};
        burst.context = file.context->number;
        burst.half = offset - in_half;
    }
    burst.words |= words;
    memcpy(&burst.copy[in_half], store.data.data(), store.size);
    if (in_half == 0) ring_for_requests(file, page);
    check_copy(file);
}

}  // namespace btl_rdma::sim
