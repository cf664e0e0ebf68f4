#pragma once

#include <cstddef>
#include <cstdint>

#include "btl_rdma/transport/wire/frag_format.hpp"

namespace btl_rdma {

// The bookkeeping of a buffer that holds one frag. The frag's bytes follow it in memory.
struct alignas(32) Frag {
    Frag* next;
    const std::uint32_t* lkeys;  // one for each device
    Frag** free_list;            // the head of the list that it goes back to
    union {
        std::uint32_t cost = 0;  // once sent: what it takes of the peer's ring or credits
        std::uint32_t due_at;    // once posted to an SRQ: the completion that it should precede
    };
    std::uint32_t srq = 0;  // while it is posted to an SRQ, that device's index plus 1

    static Frag& of(const std::byte* bytes) {
        return reinterpret_cast<Frag*>(const_cast<std::byte*>(bytes))[-1];
    }
    std::byte* bytes() { return reinterpret_cast<std::byte*>(this + 1); }
    std::byte* body() { return bytes() + kHeaderBytes; }
    FragHeader& header() { return *reinterpret_cast<FragHeader*>(bytes()); }

    void release() {
        next = *free_list;
        *free_list = this;
    }
};

}  // namespace btl_rdma
