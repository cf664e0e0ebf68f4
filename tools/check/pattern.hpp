// Test data in which each word tells where it belongs, so that it can be checked after any loss.
#pragma once

#include <cstdint>

namespace btl_rdma::tools {

struct Place {
    static constexpr unsigned kWordBits = 24;

    std::uint64_t request;
    std::uint64_t word;
};

constexpr std::uint64_t kScramble = 0x9e3779b97f4a7c15, kUnscramble = 0xf1de83e19937733d;
static_assert(kScramble * kUnscramble == 1);

// The word that belongs at a place. It is never 0, so cleared memory cannot pass for data.
constexpr std::uint64_t pattern_at(Place place) {
    return ((place.request << Place::kWordBits) + place.word + 1) * kScramble;
}

constexpr Place place_of(std::uint64_t pattern) {
    const std::uint64_t position = pattern * kUnscramble - 1;
    return {position >> Place::kWordBits, position % (1U << Place::kWordBits)};
}

}  // namespace btl_rdma::tools
