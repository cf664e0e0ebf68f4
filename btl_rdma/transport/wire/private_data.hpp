// What the two ends of a queue pair tell each other in its handshake, and the words that they then write to.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "btl_rdma/base/little_endian.hpp"

namespace btl_rdma {

// Each end of a queue pair has one, for the writes and reads that must not consume a receive buffer.
struct CreditSlot {
    Le64 acknowledged;  // as ack_word.hpp encodes it
    Le64 has_sent;      // not 0 once the peer has written here, which an iWARP responder must wait for
};

// For the primary connection, which carries the frags.
struct PrimaryPrivateData {
    Le64 received;  // how many frags the sender has consumed, over all connections so far
    Le64 credit_slot_address;
    Le32 credit_slot_rkey;
    std::uint8_t credits;
    std::uint8_t is_paused;  // 1 stands for a kPause
    Le16 connection_tag;
};

// For a secondary connection, which carries only stripes.
struct SecondaryPrivateData {
    Le64 epoch;  // of the primary connection that it belongs to
    Le64 credit_slot_address;
    Le32 credit_slot_rkey;
    std::array<std::uint8_t, 4> padding;
};

static_assert(sizeof(PrimaryPrivateData) == 24 && sizeof(SecondaryPrivateData) == 24);

// Reads a word that the peer's adapter may be writing.
inline std::uint64_t load_remote_word(const Le64& word) {
    return std::bit_cast<Le64>(
        __atomic_load_n(reinterpret_cast<const std::uint64_t*>(&word), __ATOMIC_ACQUIRE));
}

}  // namespace btl_rdma
