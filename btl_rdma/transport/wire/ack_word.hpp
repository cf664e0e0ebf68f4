// An acknowledgement as it is written into the sender's credit slot, over the one before.
//
// The write may be seen half done, and a torn counter could acknowledge frags that never arrived. So each
// byte holds the count modulo a different number, all coprime and larger than kMaxFragsInFlight. A mix of two
// words then decodes to one of the two counts or to nothing: a third count among the frags in flight shares
// no byte with the new word, and it cannot share all eight with the old one.
#pragma once

#include <array>
#include <cstdint>

#include "btl_rdma/transport/wire/frag_format.hpp"

namespace btl_rdma {

constexpr std::array<std::uint64_t, 8> kAckModuli{256, 255, 253, 251, 247, 241, 239, 233};
static_assert(kMaxFragsInFlight < kAckModuli.back());

constexpr std::uint64_t encode_ack(std::uint64_t count) {
    std::uint64_t word = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kAckModuli.size(); ++i) word |= count % kAckModuli[i] << 8 * i;
    return word;
}

// The count that `word` holds if it lies in (acknowledged, sent], else `acknowledged`.
constexpr std::uint64_t decode_ack(std::uint64_t word, std::uint64_t acknowledged, std::uint64_t sent) {
    const std::uint64_t candidate = acknowledged + static_cast<std::uint8_t>(word - acknowledged);
    const bool is_new = candidate != acknowledged && candidate <= sent;
    return is_new && encode_ack(candidate) == word ? candidate : acknowledged;
}

}  // namespace btl_rdma
