#pragma once

#include <cstddef>
#include <new>
#include <utility>

#include "btl_rdma/base/threading.hpp"

namespace btl_rdma {

// Blocks of one size that are kept for reuse, so that only warming up allocates. What a burst has added
// beyond kMostKeptBytes goes back to the heap.
class FreeList {
  public:
    constexpr explicit FreeList(std::size_t block_bytes) noexcept
        : block_bytes_(block_bytes), room_(kMostKeptBytes / block_bytes) {}

    [[nodiscard]] std::size_t block_bytes() const { return block_bytes_; }

    // Null if memory has run out.
    template <Threading Mode>
    void* take() {
        const LockFor<Mode> lock(mutex_);
        if (first_ == nullptr) return ::operator new(block_bytes_, std::nothrow);
        ++room_;
        return std::exchange(first_, first_->next);
    }
    template <Threading Mode>
    void give_back(void* block) {
        const LockFor<Mode> lock(mutex_);
        if (room_ == 0) return ::operator delete(block);
        --room_;
        first_ = new (block) Spare{first_};
    }
    void clear() {
        for (; first_ != nullptr; ++room_) ::operator delete(std::exchange(first_, first_->next));
    }

  private:
    struct Spare {
        Spare* next;
    };
    static constexpr std::size_t kMostKeptBytes = 16 << 20;

    Spare* first_ = nullptr;
    std::size_t block_bytes_;
    std::size_t room_;  // for more spare blocks
    Mutex mutex_;
};

}  // namespace btl_rdma
