#include "btl_rdma/transport/queues/send_pools.hpp"

#include <algorithm>

#include "btl_rdma/base/error.hpp"

namespace btl_rdma {
namespace {

// With more frags than these in flight, the pools count as short.
constexpr std::uint64_t kComfortableFragsInFlight = 512;

}  // namespace

SendPools::SendPools(Memory& memory)
    : small_(memory, {kSmallFragBytes, 128, kLocalRead, Claim::kOptional, 1}),
      large_(memory, {kFragBytes, 16, kLocalRead, Claim::kOptional, 1}) {
    if (!small_.grow(Claim::kEssential) || !large_.grow(Claim::kEssential))
        throw Error(memory.explain_shortage(small_.slab_bytes() + large_.slab_bytes()));
}

bool SendPools::replenish(FragPool& pool) {
    std::uint64_t in_flight = 0;
    for (TxWindow* window : tx_windows_) {
        window->reclaim();
        in_flight += window->in_flight();
    }
    if (in_flight > kComfortableFragsInFlight) is_short_ = true;
    // The pool grows even if a few frags are free, which keeps the walk over all endpoints rare.
    if (!pool.has(std::clamp<std::size_t>(tx_windows_.size(), 1, 8) + 1) && !pool.grow()) is_short_ = true;
    return !pool.empty();
}

void SendPools::trim() {
    for (TxWindow* window : tx_windows_) window->reclaim();
    small_.trim();
    large_.trim();
}

}  // namespace btl_rdma
