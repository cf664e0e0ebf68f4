#include "btl_rdma/transport/packet_pool.hpp"

#include <new>

namespace btl_rdma {

bool PacketPool::has(std::size_t count) const {
    for (const Packet* packet = free_; count > 0; packet = packet->next, --count) {
        if (packet == nullptr) return false;
    }
    return true;
}

bool PacketPool::grow() noexcept {
    std::unique_ptr<PinnedBlock> slab = memory_.allocate(slab_bytes(), shape_.access);
    if (!slab) return false;
    PinnedBlock& block = *slab;
    try {
        slabs_.push_back(std::move(slab));
    } catch (const std::bad_alloc&) {
        return false;
    }
    for (std::size_t i = shape_.per_slab; i-- > 0;) {
        give_back(new (block.data + i * stride()) Packet{nullptr, &block.keys, this, 0});
    }
    return true;
}

}  // namespace btl_rdma
