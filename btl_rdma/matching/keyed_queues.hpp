#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace btl_rdma::matching {

template <class T>
struct Keyed {  // NOLINT(bugprone-crtp-constructor-accessibility): it is plain data
    std::uint64_t key;
    T* next_key;  // for the first item of a queue: the first of the next queue in its bucket
    T* next;
    T* previous;  // for the first item of a queue: its last
};

// One queue for each key, threaded through items that derive from Keyed. A bucket holds each key once, so a
// look-up takes the same time however many items there are, with this key or with others.
template <class T>
class KeyedQueues {
  public:
    KeyedQueues() : buckets_(kFirstBuckets) {}

    // Points at the key's first item, or at null.
    [[gnu::always_inline]] T** find(std::uint64_t key) {
        T** place = &buckets_[key * kScatter >> shift_];
        while (*place != nullptr && (*place)->key != key) place = &(*place)->next_key;
        return place;
    }

    [[gnu::always_inline]] void push(T& item) {
        T** const place = find(item.key);
        item.next = nullptr;
        if (T* const first = *place) {
            item.previous = std::exchange(first->previous, &item);
            item.previous->next = &item;
            return;
        }
        item.next_key = nullptr;
        item.previous = &item;
        *place = &item;
        if (--room_ < 0) [[unlikely]] {
            grow();
        }
    }

    // Takes out the item that `find` has found.
    [[gnu::always_inline]] T& pop(T** place) {
        T& first = **place;
        if (T* const second = first.next) {
            second->previous = first.previous;
            second->next_key = first.next_key;
            *place = second;
        } else {
            *place = first.next_key;
            ++room_;
        }
        return first;
    }

    void remove(T& item) {
        T** const place = find(item.key);
        if (*place == &item) return void(pop(place));
        item.previous->next = item.next;
        // The item is queued, so its key has a first item.
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference)
        (item.next != nullptr ? item.next : *place)->previous = item.previous;
    }

    template <class Take>
    void take_all(const Take& take) {
        for (T*& bucket : buckets_) {
            while (bucket != nullptr) take(pop(&bucket));
        }
    }

  private:
    static constexpr std::size_t kFirstBuckets = 16;
    // The halves are the fractions of the square root of 2 and of the golden ratio, so that runs of numbers
    // in either half of a key are spread evenly.
    static constexpr std::uint64_t kScatter = 0x6a09e667'9e3779b9;

    [[gnu::noinline]] void grow() {
        const std::vector<T*> old = std::exchange(buckets_, std::vector<T*>(2 * buckets_.size()));
        room_ += static_cast<std::ptrdiff_t>(old.size() / 2);
        --shift_;
        for (T* first : old) {
            while (first != nullptr) {
                T* const following = std::exchange(first->next_key, nullptr);
                *find(first->key) = first;
                first = following;
            }
        }
    }

    std::vector<T*> buckets_;
    unsigned shift_ = 60;
    std::ptrdiff_t room_ = kFirstBuckets / 2;  // for more keys
};

}  // namespace btl_rdma::matching
