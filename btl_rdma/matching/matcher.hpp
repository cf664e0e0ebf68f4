// MPI's matching rules within one communicator: a message goes to the oldest receive that it suits, and a
// receive takes the oldest message.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "btl_rdma/matching/operations.hpp"

namespace btl_rdma::matching {

struct Held;

// A place in a circular list of held messages, or the list itself.
struct HeldLink {
    HeldLink* next = this;
    HeldLink* previous = this;

    HeldLink() = default;
    // Joins the end of the list.
    explicit HeldLink(HeldLink* list) : next(list), previous(list->previous) {
        previous->next = list->previous = this;
    }
    HeldLink(const HeldLink&) = delete;
    HeldLink& operator=(const HeldLink&) = delete;

    [[nodiscard]] bool empty() const { return next == this; }
    void leave() const {
        previous->next = next;
        next->previous = previous;
    }
};
struct AmongAll : HeldLink {
    using HeldLink::HeldLink;
};
struct AmongSource : HeldLink {
    using HeldLink::HeldLink;
};

// A message that no receive has taken yet. What followed its envelope lies behind it.
struct Held : Keyed<Held> {
    Held() {}  // NOLINT(modernize-use-equals-default): the unions would delete it

    // These are made when it joins a Matcher.
    union {
        AmongAll among_all;
    };
    union {
        AmongSource among_source;
    };
    std::size_t length;  // of the payload, also where that is still at the sender
    std::uint32_t body_bytes;
    std::int32_t tag;  // while `key` holds its sequence number
    Kind kind;

    std::byte* body() { return reinterpret_cast<std::byte*>(this + 1); }
    [[nodiscard]] std::size_t bytes() const { return sizeof(Held) + body_bytes; }
};

class Matcher {
  public:
    [[gnu::always_inline]] void post(Receive& receive) {
        receive.is_posted = true;
        receive.order = posts_++;
        if (has_wildcard(receive.key)) count_wildcard(receive.key, 1);
        posted_.push(receive);
    }
    void unpost(Receive& receive) {
        posted_.remove(receive);
        note_unposted(receive);
    }
    // Null if no posted receive suits the message.
    [[gnu::always_inline]] Receive* take_receive(std::uint64_t key) {
        Receive** place = posted_.find(key);
        if (wildcards_ != 0) [[unlikely]] {
            return take_among_wildcards(key, place);
        }
        if (*place == nullptr) return nullptr;
        Receive& receive = posted_.pop(place);
        receive.is_posted = false;
        return &receive;
    }

    // `of_source` lists the held messages of that source alone.
    [[gnu::always_inline]] void hold(Held& held, HeldLink& of_source) {
        new (&held.among_all) AmongAll(&all_held_);
        new (&held.among_source) AmongSource(&of_source);
        held_.push(held);
    }
    [[nodiscard]] bool holds_any() const { return !all_held_.empty(); }
    // The oldest message that suits a receive, or null. `of_source` is needed only for kAny as the tag of
    // one source.
    [[gnu::always_inline]] Held* find_held(std::uint64_t key, HeldLink* of_source) {
        return has_wildcard(key) ? search(key, of_source) : *held_.find(key);
    }
    [[gnu::always_inline]] void release(Held& held) {
        held.among_all.leave();
        held.among_source.leave();
        held_.remove(held);
    }
    // `visit` may release the message.
    template <class Visit>
    void for_each_held(const Visit& visit) {
        for (HeldLink* link = all_held_.next; link != &all_held_;)
            visit(holder_of(std::exchange(link, link->next), kAmongAllOffset));
    }

  private:
    // The bits of a key that each of the three kinds of wildcard receive sets.
    static constexpr std::array<std::uint64_t, 3> kMasks{key_of(kAny, 0), key_of(0, kAny),
                                                         key_of(kAny, kAny)};
    static constexpr std::size_t kAmongAllOffset = sizeof(Keyed<Held>);
    static constexpr std::size_t kAmongSourceOffset = kAmongAllOffset + sizeof(AmongAll);

    static bool has_wildcard(std::uint64_t key) { return source_of(key) == kAny || tag_of(key) == kAny; }
    static Held& holder_of(HeldLink* link, std::size_t offset) {
        return *reinterpret_cast<Held*>(reinterpret_cast<std::byte*>(link) - offset);
    }
    void count_wildcard(std::uint64_t key, int change) {
        wildcards_ += change;
        by_mask_[tag_of(key) != kAny ? 0 : source_of(key) != kAny ? 1 : 2] += change;
    }
    void note_unposted(Receive& receive) {
        receive.is_posted = false;
        if (has_wildcard(receive.key)) count_wildcard(receive.key, -1);
    }
    Receive* take_among_wildcards(std::uint64_t key, Receive** oldest);
    Held* search(std::uint64_t key, HeldLink* of_source);

    KeyedQueues<Receive> posted_;
    std::uint64_t posts_ = 0;
    int wildcards_ = 0;
    std::array<int, kMasks.size()> by_mask_{};
    HeldLink all_held_;
    KeyedQueues<Held> held_;
};

}  // namespace btl_rdma::matching
