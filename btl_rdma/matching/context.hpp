#pragma once

#include <atomic>
#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "btl_rdma/base/threading.hpp"
#include "btl_rdma/matching/link.hpp"
#include "btl_rdma/matching/matcher.hpp"

namespace btl_rdma::matching {

// A rank of a communicator, from its first message in either direction.
struct Member {
    // Set once a send needs nothing but the link: it is known, and so is `context`.
    std::atomic<Link*> ready_link{nullptr};
    std::uint32_t context = 0;  // its number for the communicator
    std::atomic<std::uint32_t> sent{0};
    std::uint32_t received = 0;
    std::uint32_t early = 0;  // how many of its messages wait for an earlier one
    HeldLink held;
    Link* link = nullptr;
    bool is_context_known = false;
    bool has_been_introduced_to = false;

    template <Threading Mode>
    [[gnu::always_inline]] std::uint32_t take_sequence() {
        if constexpr (Mode == Threading::kMultiple) return sent.fetch_add(1, std::memory_order_relaxed);
        const std::uint32_t sequence = sent.load(std::memory_order_relaxed);
        sent.store(sequence + 1, std::memory_order_relaxed);
        return sequence;
    }
};

// What all ranks call a communicator that each numbers in its own way.
struct ContextName {
    std::uint64_t high = 0;
    std::uint64_t low = 0;
    auto operator<=>(const ContextName&) const = default;
};

// A communicator. For an intercommunicator, the members are those of the remote group.
class Context {
  public:
    // No two contexts that exist together may agree in these bits of their numbers. The other bits keep late
    // messages out of a successor.
    static constexpr std::uint32_t kIndexMask = 0xffff;

    Context(std::uint32_t own_number, std::uint32_t own_rank, std::uint32_t size,
            std::optional<ContextName> common_name = std::nullopt)
        : number(own_number), rank(own_rank), name(common_name), size_(size), members_(size) {}
    ~Context() {
        for (const auto& member : members_) delete member.load();
    }
    Context(const Context&) = delete;
    Context& operator=(const Context&) = delete;

    [[nodiscard]] std::uint32_t size() const { return size_; }
    // Null if nothing has been exchanged with that rank. It needs no lock.
    [[nodiscard, gnu::always_inline]] Member* find(std::size_t index) const {
        return members_[index].load(std::memory_order_acquire);
    }
    Member& member(std::size_t index) {
        if (Member* const found = find(index)) return *found;
        auto* const made = new Member;
        made->context = number;
        made->is_context_known = !name;
        members_[index].store(made, std::memory_order_release);
        return *made;
    }
    [[gnu::always_inline]] Held* find_held(std::uint64_t key) {
        Member* const member = tag_of(key) == kAny && source_of(key) != kAny ? find(source_of(key)) : nullptr;
        return matcher.find_held(key, member != nullptr ? &member->held : nullptr);
    }

    const std::uint32_t number;
    const std::uint32_t rank;
    Matcher matcher;
    KeyedQueues<Held> early;  // by source and sequence number
    bool is_revoked = false;  // at least for some tags
    bool is_retired = false;  // it refuses all tags, and its user has let go of it
    const std::optional<ContextName> name;

  private:
    const std::uint32_t size_;
    std::vector<std::atomic<Member*>> members_;
};

}  // namespace btl_rdma::matching
