#include "test/sim/core/pinning.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

namespace btl_rdma::sim {
namespace {

constexpr uint64_t kSegment = 16;  // a scatter entry, or one part of a request's header
constexpr uint64_t kBlock = 64;    // a completion, or the unit of a send queue

uint64_t round_up(uint64_t bytes, uint64_t unit) { return (bytes + unit - 1) / unit * unit; }

// Each slot has room for the longest header that may be posted. On a plain queue pair that binds a window.
uint64_t header_bytes(uint64_t operations) {
    constexpr uint64_t kAtomic = IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
    constexpr uint64_t kRemote =
        IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ;
    if (operations == 0) return 3 * kBlock;
    return kSegment * (operations & kAtomic ? 3 : operations & kRemote ? 2 : 1);
}

}  // namespace

uint64_t memlock_limit() {
    rlimit limit{};
    return options().memlock_rlimit && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 ? limit.rlim_cur
                                                                              : options().memlock;
}

bool can_pin_more(uint64_t bytes) {
    return bytes == 0 || this_process().counts.pinned + bytes <= memlock_limit();
}

void set_pinned(Object& object, uint64_t bytes) {
    Counts& counts = object.owner->counts;
    counts.pinned += bytes - object.pinned;
    counts.peak_pinned = std::max(counts.peak_pinned, counts.pinned);
    object.pinned = bytes;
}

uint64_t charged(uint64_t bytes) { return options().charge_queues ? round_up(bytes, getpagesize()) : 0; }

uint64_t cq_bytes(uint32_t depth) { return charged(std::bit_ceil(uint64_t{depth} + 1) * kBlock); }

// The provider takes twice the entries where the device allows it.
uint64_t srq_bytes(const ibv_srq_attr& attr) {
    constexpr uint64_t kMostEntries = 32767;
    const uint64_t doubled = 2 * uint64_t{attr.max_wr} + 1;
    const uint64_t entries = doubled <= kMostEntries ? doubled : uint64_t{attr.max_wr} + 1;
    return charged(std::bit_ceil(entries) * std::bit_ceil(kSegment * (1 + std::max(attr.max_sge, 1U))));
}

uint64_t qp_bytes(const ibv_qp_init_attr& init, uint64_t operations) {
    const ibv_qp_cap& cap = init.cap;
    const uint64_t inlined = cap.max_inline_data ? round_up(4 + uint64_t{cap.max_inline_data}, kSegment) : 0;
    const uint64_t slot =
        round_up(header_bytes(operations) + std::max(inlined, kSegment * cap.max_send_sge), kBlock);
    uint64_t bytes = cap.max_send_wr ? std::bit_ceil(slot * cap.max_send_wr) : 0;
    if (!init.srq && cap.max_recv_wr) {
        bytes += std::bit_ceil(cap.max_recv_wr) * std::bit_ceil(kSegment * std::max(cap.max_recv_sge, 1U));
    }
    return charged(bytes);
}

}  // namespace btl_rdma::sim
