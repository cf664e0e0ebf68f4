#include "btl_rdma/transport/queues/ring_table.hpp"

#include <algorithm>

#include "btl_rdma/transport/flow/credits.hpp"

namespace btl_rdma {
namespace {

constexpr std::size_t kBusyPeerBytes = kRingBlockBytes + kCreditsWithRing * kFragBytes;

}  // namespace

// Busy peers may take a quarter of what can be pinned.
RingTable::RingTable(Memory& memory)
    : memory_(memory), limit_(std::min(kCapacity, memory.budget() / 4 / kBusyPeerBytes)) {}

RingTable::Ring* RingTable::find(const EndpointHandle& endpoint) {
    Ring* found = std::ranges::find(*this, &endpoint, &Ring::endpoint);
    return found == end() ? nullptr : found;
}

bool RingTable::add(EndpointHandle& endpoint) {
    if (end_ == begin() + limit_) {
        note_contention();
        return false;
    }
    std::unique_ptr<PinnedBlock> block = memory_.allocate(kRingBlockBytes, kLocalWrite | kRemoteWrite);
    if (!block) return false;
    const RingReader reader(block->data);
    *end_++ = {reader, &endpoint, std::move(block)};
    return true;
}

void RingTable::remove(Ring& ring) {
    std::swap(ring, *--end_);
    *end_ = {};
}

bool RingTable::has_room_for_bulk() const {
    return static_cast<std::size_t>(std::ranges::count(rings_, true, &Ring::is_bulk)) < limit_ / 4;
}

}  // namespace btl_rdma
