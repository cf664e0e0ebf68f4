#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "btl_rdma/transport/endpoint/endpoint.hpp"
#include "btl_rdma/transport/wire/bytes.hpp"

namespace btl_rdma {

// Messages that the service thread had to take off the wire. It may run no callback, so they wait here,
// unless the Assistant takes them.
class DeferredReceives {
  public:
    struct Entry {
        Endpoint* endpoint;
        std::uint8_t tag;
        std::vector<std::byte> bytes;
    };

    [[nodiscard]] bool empty() const { return bytes_ == 0; }
    // A peer that adds to it while it is full is told to pause.
    [[nodiscard]] bool is_full() const { return bytes_ > kLimit; }

    void add(Endpoint& endpoint, std::uint8_t tag, Pieces pieces) {
        entries_.push_back({&endpoint, tag, joined(pieces)});
        bytes_ += sizeof(Entry) + entries_.back().bytes.size();
    }
    void add(Endpoint& endpoint, std::uint8_t tag, Bytes bytes) { add(endpoint, tag, Pieces(&bytes, 1)); }
    Entry take() {
        Entry entry = std::move(entries_.front());
        entries_.pop_front();
        if (declined_ != 0) --declined_;
        bytes_ -= sizeof(Entry) + entry.bytes.size();
        return entry;
    }

    [[nodiscard]] bool has_unoffered() const { return declined_ < entries_.size(); }
    // Offers each entry once, in order, and drops those for which `take` returns true. True if there were
    // any.
    template <class Take>
    bool offer(const Take& take) {
        const auto kept_end = std::remove_if(entries_.begin() + static_cast<std::ptrdiff_t>(declined_),
                                             entries_.end(), [&](const Entry& entry) {
                                                 if (!take(entry)) return false;
                                                 bytes_ -= sizeof(Entry) + entry.bytes.size();
                                                 return true;
                                             });
        const bool is_any_taken = kept_end != entries_.end();
        entries_.erase(kept_end, entries_.end());
        declined_ = entries_.size();
        return is_any_taken;
    }

  private:
    static constexpr std::size_t kLimit = 4 << 20;

    std::size_t bytes_ = 0;
    std::size_t declined_ = 0;  // so many of the first entries
    std::deque<Entry> entries_;
};

}  // namespace btl_rdma
