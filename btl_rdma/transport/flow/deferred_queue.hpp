#pragma once

#include <atomic>

#include "btl_rdma/base/fifo.hpp"

namespace btl_rdma {

// Items for a later call of `progress`. All such queues raise one flag, so an idle call has one thing to
// test.
template <class T>
class DeferredQueue {
  public:
    explicit DeferredQueue(bool& has_deferred_work) : has_deferred_work_(has_deferred_work) {}

    [[nodiscard]] bool empty() const { return items_.empty(); }
    [[nodiscard]] T* front() const { return items_.front(); }

    void push(T& item) {
        items_.push_back(&item);
        std::atomic_ref(has_deferred_work_).store(true, std::memory_order_relaxed);
    }
    T& pop() { return *items_.pop_front(); }
    void move_all_to(Fifo<T>& other) { other.prepend(items_); }

  private:
    Fifo<T> items_;
    bool& has_deferred_work_;
};

}  // namespace btl_rdma
