#include "btl_rdma/transport/queues/frag_pool.hpp"

#include <new>
#include <utility>

namespace btl_rdma {

bool FragPool::has(std::size_t count) const {
    for (const Frag* frag = free_; count > 0; frag = frag->next, --count) {
        if (frag == nullptr) return false;
    }
    return true;
}

bool FragPool::grow(Claim claim) noexcept {
    std::unique_ptr<PinnedBlock> slab = memory_.allocate(slab_bytes(), shape_.access, claim);
    if (!slab) return false;
    PinnedBlock& block = *slab;
    try {
        slabs_.push_back(std::move(slab));
    } catch (const std::bad_alloc&) {
        return false;
    }
    for (std::size_t i = shape_.per_slab; i-- > 0;) {
        (new (block.data + i * stride()) Frag{nullptr, block.keys.local.data(), &free_, {0}})->release();
    }
    return true;
}

bool FragPool::provide(std::size_t count) noexcept {
    while (!has(count)) {
        if (!grow()) return false;
    }
    return true;
}

void FragPool::trim() noexcept {
    // The list is made anew, with the oldest slab's frags first, so that the newest slabs fall idle.
    constexpr std::uint32_t kFree = UINT32_MAX;
    for (Frag* frag = std::exchange(free_, nullptr); frag != nullptr; frag = frag->next) frag->srq = kFree;
    for (std::size_t index = slabs_.size(); index-- > 0;) {
        Frag* const before = free_;
        std::size_t free_count = 0;
        for_each_in(*slabs_[index], [&](Frag& frag) {
            if (frag.srq != kFree) return;
            frag.srq = 0;
            frag.release();
            ++free_count;
        });
        if (free_count < shape_.per_slab || index < shape_.slabs_kept) continue;
        free_ = before;
        slabs_.erase(slabs_.begin() + static_cast<std::ptrdiff_t>(index));
    }
}

}  // namespace btl_rdma
