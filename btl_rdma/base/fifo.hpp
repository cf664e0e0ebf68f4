#pragma once

#include <cstddef>
#include <utility>

namespace btl_rdma {

// A queue threaded through its items' `next` members. It owns nothing and allocates nothing.
template <class T>
class Fifo {
  public:
    Fifo() = default;
    Fifo(const Fifo&) = delete;
    Fifo& operator=(const Fifo&) = delete;

    [[nodiscard]] bool empty() const { return head_ == nullptr; }
    [[nodiscard]] T* front() const { return head_; }

    void push_back(T* item) {
        item->next = nullptr;
        *tail_ = item;
        tail_ = &item->next;
    }
    void push_front(T* item) {
        item->next = head_;
        if (head_ == nullptr) tail_ = &item->next;
        head_ = item;
    }
    T* pop_front() {
        T* item = head_;
        head_ = item->next;
        if (head_ == nullptr) tail_ = &head_;
        return item;
    }
    // Takes out the first `count` items, and calls `take` with each.
    template <class Take>
    void pop_each(std::size_t count, const Take& take) {
        T* item = head_;
        for (; count != 0; --count) take(*std::exchange(item, item->next));
        head_ = item;
        if (head_ == nullptr) tail_ = &head_;
    }
    // Puts all items on top of a stack that is threaded in the same way.
    void move_all_onto(T*& top) {
        *std::exchange(tail_, &head_) = top;
        top = std::exchange(head_, nullptr);
    }
    // Moves all of `other` ahead of this queue's items.
    void prepend(Fifo& other) {
        if (other.empty()) return;
        *other.tail_ = head_;
        if (head_ == nullptr) tail_ = other.tail_;
        head_ = other.head_;
        other.head_ = nullptr;
        other.tail_ = &other.head_;
    }

  private:
    T* head_ = nullptr;
    T** tail_ = &head_;
};

}  // namespace btl_rdma
