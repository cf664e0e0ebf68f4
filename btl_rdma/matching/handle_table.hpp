#pragma once

#include <cstdint>
#include <vector>

namespace btl_rdma::matching {

// Names an operation to another process. It is never 0.
using Handle = std::uint64_t;

// Finds operations by handles that come from the wire. A handle that is stale or made up finds nothing.
template <class T>
class HandleTable {
  public:
    Handle add(T& item) {
        if (first_free_ == slots_.size()) slots_.push_back({.next_free = first_free_ + 1});
        const std::uint32_t index = first_free_;
        Slot& slot = slots_[index];
        first_free_ = slot.next_free;
        slot.item = &item;
        if (++slot.generation == 0) ++slot.generation;
        return Handle{slot.generation} << 32 | index;
    }
    [[nodiscard]] T* find(Handle handle) const {
        const auto index = static_cast<std::uint32_t>(handle);
        return index < slots_.size() && slots_[index].generation == handle >> 32 ? slots_[index].item
                                                                                 : nullptr;
    }
    void remove(Handle handle) {
        const auto index = static_cast<std::uint32_t>(handle);
        slots_[index].item = nullptr;
        slots_[index].next_free = first_free_;
        first_free_ = index;
    }
    // `visit` may remove the item.
    template <class Visit>
    void for_each(const Visit& visit) {
        for (const Slot& slot : slots_) {
            if (slot.item != nullptr) visit(*slot.item);
        }
    }

  private:
    struct Slot {
        T* item = nullptr;
        std::uint32_t generation = 0;
        std::uint32_t next_free = 0;
    };

    std::vector<Slot> slots_;
    std::uint32_t first_free_ = 0;
};

}  // namespace btl_rdma::matching
