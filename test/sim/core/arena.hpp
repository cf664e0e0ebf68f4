// The memory that all processes of a run share, and the containers that can live in it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

namespace btl_rdma::sim {

constexpr size_t kArenaBytes = size_t{4} << 30;  // sparse: only what is touched costs memory
extern char* arena_base;

// A pointer into the arena, which each process maps at a different address.
template <class T>
class Ref {
  public:
    Ref() = default;
    Ref(T* target) : offset_(target ? reinterpret_cast<const char*>(target) - arena_base : 0) {}
    operator T*() const { return offset_ ? reinterpret_cast<T*>(arena_base + offset_) : nullptr; }
    T* operator->() const {
        if (!offset_) __builtin_trap();
        return reinterpret_cast<T*>(arena_base + offset_);
    }

  private:
    ptrdiff_t offset_ = 0;
};

// First in, first out, linked through T::next.
template <class T>
class Queue {
  public:
    T* front() const { return head_; }
    T* back() const { return tail_; }
    // May be read without the lock, so that polling an empty queue disturbs nobody.
    uint32_t size() const { return __atomic_load_n(&size_, __ATOMIC_RELAXED); }

    void push(T* item) {
        item->next = nullptr;
        (tail_ ? tail_->next : head_) = item;
        tail_ = item;
        ++size_;
    }

    T* pop() {
        T* item = head_;
        if (!item) return nullptr;
        head_ = item->next;
        if (!head_) tail_ = nullptr;
        --size_;
        return item;
    }

    // Unlinks the matching items and returns them, in order.
    template <class Predicate>
    Queue extract(Predicate matches) {
        Queue taken;
        Queue kept;
        while (T* item = pop()) (matches(*item) ? taken : kept).push(item);
        *this = kept;
        return taken;
    }

    void remove(const T* item) {
        extract([item](const T& other) { return &other == item; });
    }

  private:
    Ref<T> head_;
    Ref<T> tail_;
    uint32_t size_ = 0;
};

void* allocate(size_t bytes);
void release(void* block);

template <class T>
T* make(size_t trailing_bytes = 0) {
    return new (allocate(sizeof(T) + trailing_bytes)) T{};
}

template <class T>
void release_all(Queue<T>&& queue) {
    while (T* item = queue.pop()) release(item);
}

}  // namespace btl_rdma::sim
