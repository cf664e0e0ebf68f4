#pragma once

#include <cstddef>
#include <mutex>
#include <new>
#include <utility>

#include "btl_rdma/transport/gate.hpp"

namespace btl_rdma {

// Blocks of one size that are kept for reuse, so that only warming up allocates.
class FreeList {
  public:
    constexpr explicit FreeList(std::size_t block_bytes) : block_bytes_(block_bytes) {}

    [[nodiscard]] std::size_t block_bytes() const { return block_bytes_; }

    // Null if memory has run out.
    template <Threading Mode>
    void* take() {
        const Guard<Mode> guard(mutex_);
        return first_ == nullptr ? ::operator new(block_bytes_, std::nothrow)
                                 : std::exchange(first_, first_->next);
    }
    template <Threading Mode>
    void give_back(void* block) {
        const Guard<Mode> guard(mutex_);
        first_ = new (block) Spare{first_};
    }
    void clear() {
        while (first_ != nullptr) ::operator delete(std::exchange(first_, first_->next));
    }

  private:
    struct Spare {
        Spare* next;
    };
    struct NoGuard {
        explicit NoGuard(std::mutex& /*mutex*/) {}
    };
    template <Threading Mode>
    using Guard = std::conditional_t<Mode == Threading::kMultiple, std::lock_guard<std::mutex>, NoGuard>;

    Spare* first_ = nullptr;
    std::size_t block_bytes_;
    std::mutex mutex_;
};

}  // namespace btl_rdma
