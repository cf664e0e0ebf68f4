// What the ranks of a schedule share outside the fabric, and their checked payloads.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <span>
#include <string>

namespace btl_rdma::test {

constexpr std::uint32_t kMostRanks = 3;

// Lives in shared memory, so that checks do not depend on the transport under test.
struct Board {
    struct Rank {
        std::array<std::uint8_t, 4096> modex;
        std::size_t modex_bytes;
        std::array<std::atomic<std::uint64_t>, kMostRanks> received_from;
        std::atomic<std::uint64_t> additions_to;
    };

    std::array<Rank, kMostRanks> ranks;
    std::atomic<std::uint32_t> ready;
    std::atomic<std::uint32_t> done;
    std::atomic<std::uint64_t> recoveries;
    std::atomic<std::uint32_t> events_pending;  // traffic goes on until the command has run
    std::atomic<bool> is_under_way;
};

[[noreturn]] inline void fail(const std::string& problem) {
    std::fprintf(stderr, "schedule: %s\n", problem.c_str());
    _exit(1);
}

constexpr std::uint64_t mix(std::uint64_t bits) {
    bits += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

class Dice {
  public:
    explicit Dice(std::uint64_t seed) : state_(seed) {}
    std::uint64_t next() { return state_ = mix(state_); }
    std::uint64_t below(std::uint64_t bound) { return next() % bound; }

  private:
    std::uint64_t state_;
};

constexpr std::uint64_t kPatternStep = 0x9e3779b97f4a7c15;

inline void fill(std::span<std::byte> bytes, std::uint64_t seed) {
    std::uint64_t word = mix(seed);
    std::size_t at = 0;
    for (; at + sizeof word <= bytes.size(); at += sizeof word, word += kPatternStep) {
        std::memcpy(bytes.data() + at, &word, sizeof word);
    }
    std::memcpy(bytes.data() + at, &word, bytes.size() - at);
}

inline void verify(std::span<const std::byte> bytes, std::uint64_t seed, const char* what) {
    std::uint64_t word = mix(seed);
    std::size_t at = 0;
    for (; at + sizeof word <= bytes.size() && std::memcmp(bytes.data() + at, &word, sizeof word) == 0;
         at += sizeof word) {
        word += kPatternStep;
    }
    if (std::memcmp(bytes.data() + at, &word, std::min(sizeof word, bytes.size() - at)) == 0) return;
    fail(std::string(what) + " of " + std::to_string(bytes.size()) + " bytes is wrong from about byte " +
         std::to_string(at));
}

}  // namespace btl_rdma::test
