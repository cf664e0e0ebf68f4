#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "btl_rdma/memory/range.hpp"

namespace btl_rdma {

// Finds items by their `range`, which is not empty and may overlap others. Sorting by magnitude first bounds
// how far before an address a search must start, so one huge range does not slow searches among small ones.
template <class Item>
class RangeIndex {
  public:
    void insert(Item* item) { items_.emplace(key_of(item->range), item); }

    void erase(const Item* item) noexcept {
        const auto [first, last] = items_.equal_range(key_of(item->range));
        const auto found = std::find_if(first, last, [&](const auto& each) { return each.second == item; });
        if (found != last) items_.erase(found);
    }

    // Offers each item that overlaps the range until one is accepted, and returns that. `accept` may erase
    // the item that it is offered.
    template <class Accept>
    Item* find(AddressRange range, const Accept& accept) {
        for (auto next = items_.begin(); next != items_.end();) {
            const unsigned magnitude = next->first.first;
            const std::uintptr_t longest = UINTPTR_MAX >> (8 * sizeof longest - magnitude);
            next = items_.lower_bound({magnitude, range.begin - std::min(range.begin, longest)});
            while (next != items_.end() && next->first < Key{magnitude, range.end}) {
                Item* item = (next++)->second;
                if (item->range.overlaps(range) && accept(*item)) return item;
            }
            next = items_.lower_bound({magnitude + 1, 0});
        }
        return nullptr;
    }

    template <class Action>
    void for_each(AddressRange range, const Action& action) {
        find(range, [&](Item& item) {
            action(item);
            return false;
        });
    }

    [[nodiscard]] std::size_t size() const { return items_.size(); }

  private:
    using Key = std::pair<unsigned, std::uintptr_t>;
    static Key key_of(AddressRange range) {
        return {static_cast<unsigned>(std::bit_width(range.size())), range.begin};
    }

    std::multimap<Key, Item*> items_;
};

}  // namespace btl_rdma
