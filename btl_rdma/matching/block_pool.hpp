#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <new>
#include <utility>

namespace btl_rdma::matching {

// Blocks of any size that are kept for reuse, so that only warming up allocates. Sizes are rounded up by at
// most a quarter. What a burst has added beyond kMostKeptBytes goes back to the heap.
class BlockPool {
  public:
    BlockPool() = default;
    BlockPool(const BlockPool&) = delete;
    BlockPool& operator=(const BlockPool&) = delete;
    ~BlockPool() {
        for (Spare*& first : spares_) {
            while (first != nullptr) ::operator delete(std::exchange(first, first->next));
        }
    }

    // Throws std::bad_alloc.
    [[gnu::always_inline]] void* take(std::size_t size) {
        const Class kind = class_of(size);
        Spare*& first = spares_[kind.index];
        if (first == nullptr) [[unlikely]] {
            return ::operator new(kind.bytes);
        }
        kept_bytes_ -= kind.bytes;
        return std::exchange(first, first->next);
    }
    // `size` is what the block was taken with.
    [[gnu::always_inline]] void give_back(void* block, std::size_t size) {
        const Class kind = class_of(size);
        if (kept_bytes_ > kMostKeptBytes) [[unlikely]] {
            return ::operator delete(block);
        }
        kept_bytes_ += kind.bytes;
        spares_[kind.index] = new (block) Spare{spares_[kind.index]};
    }

  private:
    struct Spare {
        Spare* next;
    };
    struct Class {
        std::size_t index;
        std::size_t bytes;
    };
    static constexpr std::size_t kMostKeptBytes = 16 << 20;

    static Class class_of(std::size_t size) {
        const std::size_t shift = std::bit_width((size - 1) | 64) - 3;
        const std::size_t steps = ((size - 1) >> shift) + 1;
        return {4 * shift + steps, steps << shift};
    }

    std::size_t kept_bytes_ = 0;
    std::array<Spare*, 256> spares_{};
};

}  // namespace btl_rdma::matching
