#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <new>
#include <utility>

namespace btl_rdma::matching {

// Blocks of any size that are kept for reuse, so that only warming up allocates. Sizes are rounded up by at
// most a quarter.
class BlockPool {
  public:
    // While it has more than this, in use or spare, blocks that come back go to the heap.
    static constexpr std::size_t kMostBytes = 16 << 20;
    // Beyond this much in spares, a size that needs more blocks takes their room from another. Otherwise each
    // size would keep its own largest burst, and the sum of those grows with the job's age.
    static constexpr std::size_t kFreelyKeptBytes = 1 << 20;

    BlockPool() = default;
    BlockPool(const BlockPool&) = delete;
    BlockPool& operator=(const BlockPool&) = delete;
    ~BlockPool();

    // Throws std::bad_alloc.
    [[gnu::always_inline]] void* take(std::size_t size) {
        const std::size_t index = class_of(size);
        if (first_[index] == nullptr) [[unlikely]] {
            return allocate(size);
        }
        return pop(index);
    }
    // `size` is what the block was taken with.
    [[gnu::always_inline]] void give_back(void* block, std::size_t size) {
        const std::size_t index = class_of(size);
        if (bytes_ > kMostBytes && counts_[index] >= kAlwaysKept) [[unlikely]] {
            return release(block, index);
        }
        ++counts_[index];
        first_[index] = new (block) Spare{first_[index]};
    }

    // In use or spare.
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

  private:
    struct Spare {
        Spare* next;
    };
    static constexpr std::size_t kClasses = 256;
    // Of each size, so that other traffic need not allocate while a flood is held.
    static constexpr std::size_t kAlwaysKept = 4;

    static std::size_t shift_of(std::size_t size) { return std::bit_width((size - 1) | 64) - 3; }
    static std::size_t class_of(std::size_t size) {
        return 4 * shift_of(size) + ((size - 1) >> shift_of(size));
    }
    [[gnu::always_inline]] void* pop(std::size_t index) {
        --counts_[index];
        return std::exchange(first_[index], first_[index]->next);
    }
    void* allocate(std::size_t size);
    void release(void* block, std::size_t index);
    void shed(std::size_t bytes);

    std::size_t bytes_ = 0;
    std::size_t unshed_bytes_ = 0;  // allocated since the last `shed`
    // By class: the spares, their number, and the size of a block once one has been allocated.
    std::array<Spare*, kClasses> first_{};
    std::array<std::size_t, kClasses> counts_{};
    std::array<std::size_t, kClasses> block_bytes_{};
};

}  // namespace btl_rdma::matching
