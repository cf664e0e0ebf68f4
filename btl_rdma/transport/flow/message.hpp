#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "btl_rdma/transport/flow/copy.hpp"
#include "btl_rdma/transport/wire/bytes.hpp"

namespace btl_rdma {

// What the transport's user sends. It arrives as `head`, then `tail`. A long one may arrive in pieces, which
// are cut only within the tail.
struct Message {
    Bytes head;
    Bytes tail;
    std::uint8_t tag = 0;
    bool is_urgent = false;  // it wakes the peer's service thread; not for `send_fast`, nor above one frag

    [[nodiscard]] std::size_t size() const { return head.size() + tail.size(); }

    [[gnu::always_inline]] void copy_to(std::byte* to) const {
        copy_any(to, head.data(), head.size());
        copy_any(to + head.size(), tail.data(), tail.size());
    }
    [[gnu::always_inline]] void copy_short_to(std::byte* to) const {
        copy_short(to, head.data(), head.size());
        copy_short(to + head.size(), tail.data(), tail.size());
    }
    // The `count` bytes from `offset` on.
    [[nodiscard]] Message part(std::size_t offset, std::size_t count) const {
        const Bytes from_head = head.subspan(std::min(offset, head.size()));
        if (count <= from_head.size()) return {from_head.first(count), {}, tag};
        return {from_head, tail.subspan(offset + from_head.size() - head.size(), count - from_head.size()),
                tag};
    }
};

// A message while it waits in the transport. The user owns it, and gets it back once through `progress`.
struct Outgoing {
    Message message;
    Outgoing* next = nullptr;
    std::uint32_t bytes_taken = 0;
    bool failed = false;
};

}  // namespace btl_rdma
