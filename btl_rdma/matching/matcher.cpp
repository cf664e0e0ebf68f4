#include "btl_rdma/matching/matcher.hpp"

namespace btl_rdma::matching {

// Receives with the same wildcards have the same key, so a message has at most four candidates.
Receive* Matcher::take_among_wildcards(std::uint64_t key, Receive** oldest) {
    const auto consider = [&](std::size_t mask) {
        if (by_mask_[mask] == 0) return;
        Receive** const other = posted_.find(key | kMasks[mask]);
        if (*other != nullptr && (*oldest == nullptr || (*other)->order < (*oldest)->order)) oldest = other;
    };
    consider(0);
    if (tag_of(key) >= 0) {
        consider(1);
        consider(2);
    }
    if (*oldest == nullptr) return nullptr;
    Receive& receive = posted_.pop(oldest);
    note_unposted(receive);
    return &receive;
}

Held* Matcher::search(std::uint64_t key, HeldLink* of_source) {
    const bool is_any_source = source_of(key) == kAny;
    HeldLink* const list = is_any_source ? &all_held_ : of_source;
    if (list == nullptr) return nullptr;
    for (HeldLink* link = list->next; link != list; link = link->next) {
        Held& held = holder_of(link, is_any_source ? kAmongAllOffset : kAmongSourceOffset);
        if (tag_of(key) == kAny ? tag_of(held.key) >= 0 : tag_of(held.key) == tag_of(key)) return &held;
    }
    return nullptr;
}

}  // namespace btl_rdma::matching
