#include "btl_rdma/matching/block_pool.hpp"

#include <algorithm>

namespace btl_rdma::matching {
namespace {

// One search for the largest list then serves many small blocks.
constexpr std::size_t kLeastFreedBytes = 16 << 10;

}  // namespace

BlockPool::~BlockPool() {
    for (Spares& spares : spares_) {
        while (spares.first != nullptr) ::operator delete(std::exchange(spares.first, spares.first->next));
    }
}

void* BlockPool::allocate(Class kind) {
    block_bytes_[kind.index] = kind.bytes;
    const std::size_t to_free = std::max(kind.bytes, kLeastFreedBytes);
    const std::size_t to_keep = std::max(kept_bytes_, kFreelyKeptBytes + to_free) - to_free;
    while (kept_bytes_ > to_keep) {
        const auto largest = std::ranges::max_element(spares_, {}, &Spares::bytes);
        const std::size_t block_bytes = block_bytes_[largest - spares_.begin()];
        while (largest->first != nullptr && kept_bytes_ > to_keep)
            ::operator delete(pop(*largest, block_bytes));
    }
    return ::operator new(kind.bytes);
}

}  // namespace btl_rdma::matching
