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
    static constexpr std::size_t kMostKeptBytes = 16 << 20;
    // Beyond this much, a size that needs more blocks takes their room from another. Otherwise each size
    // would keep its own largest burst, and the sum of those grows with the job's age.
    static constexpr std::size_t kFreelyKeptBytes = 1 << 20;

    BlockPool() = default;
    BlockPool(const BlockPool&) = delete;
    BlockPool& operator=(const BlockPool&) = delete;
    ~BlockPool();

    // Throws std::bad_alloc.
    [[gnu::always_inline]] void* take(std::size_t size) {
        const Class kind = class_of(size);
        Spares& spares = spares_[kind.index];
        if (spares.first == nullptr) [[unlikely]] {
            return allocate(kind);
        }
        return pop(spares, kind.bytes);
    }
    // `size` is what the block was taken with.
    [[gnu::always_inline]] void give_back(void* block, std::size_t size) {
        const Class kind = class_of(size);
        if (kept_bytes_ > kMostKeptBytes) [[unlikely]] {
            return ::operator delete(block);
        }
        Spares& spares = spares_[kind.index];
        kept_bytes_ += kind.bytes;
        spares.bytes += kind.bytes;
        spares.first = new (block) Spare{spares.first};
    }

    [[nodiscard]] std::size_t kept_bytes() const { return kept_bytes_; }

  private:
    struct Spare {
        Spare* next;
    };
    struct Spares {
        Spare* first = nullptr;
        std::size_t bytes = 0;
    };
    struct Class {
        std::size_t index;
        std::size_t bytes;
    };
    static constexpr std::size_t kClasses = 256;

    static Class class_of(std::size_t size) {
        const std::size_t shift = std::bit_width((size - 1) | 64) - 3;
        const std::size_t steps = ((size - 1) >> shift) + 1;
        return {4 * shift + steps, steps << shift};
    }
    [[gnu::always_inline]] void* pop(Spares& spares, std::size_t block_bytes) {
        kept_bytes_ -= block_bytes;
        spares.bytes -= block_bytes;
        return std::exchange(spares.first, spares.first->next);
    }
    void* allocate(Class kind);

    std::size_t kept_bytes_ = 0;
    std::array<Spares, kClasses> spares_{};
    std::array<std::size_t, kClasses> block_bytes_{};  // of each class that has been used
};

}  // namespace btl_rdma::matching
