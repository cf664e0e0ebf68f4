#include "btl_rdma/matching/block_pool.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

namespace btl_rdma::matching {
namespace {

// One look at all the classes then serves many blocks.
constexpr std::size_t kLeastShedBytes = 64 << 10;

}  // namespace

BlockPool::~BlockPool() {
    for (std::size_t index = 0; index < kClasses; ++index) {
        while (first_[index] != nullptr) release(pop(index), index);
    }
}

void* BlockPool::allocate(std::size_t size) {
    const std::size_t shift = shift_of(size);
    const std::size_t block_bytes = (((size - 1) >> shift) + 1) << shift;
    block_bytes_[class_of(size)] = block_bytes;
    unshed_bytes_ += block_bytes;
    if (unshed_bytes_ >= kLeastShedBytes) shed(std::exchange(unshed_bytes_, 0));
    void* const block = ::operator new(block_bytes);
    bytes_ += block_bytes;
    return block;
}

void BlockPool::release(void* block, std::size_t index) {
    bytes_ -= block_bytes_[index];
    ::operator delete(block);
}

// Frees about that many bytes of spares, from the classes that have the most.
void BlockPool::shed(std::size_t bytes) {
    std::size_t kept =
        std::inner_product(counts_.begin(), counts_.end(), block_bytes_.begin(), std::size_t{0});
    const std::size_t to_keep = std::max(kept, kFreelyKeptBytes + bytes) - bytes;
    while (kept > to_keep) {
        std::array<std::size_t, kClasses> by_class{};
        std::ranges::transform(counts_, block_bytes_, by_class.begin(), std::multiplies());
        const std::size_t index = std::ranges::max_element(by_class) - by_class.begin();
        for (; first_[index] != nullptr && kept > to_keep; kept -= block_bytes_[index])
            release(pop(index), index);
    }
}

}  // namespace btl_rdma::matching
