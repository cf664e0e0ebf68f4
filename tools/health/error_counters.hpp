// A port's error counters, from sysfs. Each driver has only some of them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace btl_rdma::tools {

// What a rise of a counter says.
enum class CounterMeaning : std::uint8_t {
    kOutage,  // the port's link went down
    kDamage,  // the port's own link has errors, so the cause is its cable or one of that cable's ends
    kLoss,    // packets were lost or refused somewhere, which the healthy partners of a bad port count too
};

struct CounterKind {
    const char* name;
    CounterMeaning meaning;
    // InfiniBand's counters are this narrow, and stop at their largest value. 0 for one that does not stop.
    unsigned bits = 0;
};

std::span<const CounterKind> counter_kinds();

struct ErrorCounter {
    std::uint8_t index;  // in counter_kinds()
    std::uint64_t value;

    [[nodiscard]] const CounterKind& kind() const { return counter_kinds()[index]; }
    [[nodiscard]] bool is_saturated() const { return kind().bits != 0 && value == (1ULL << kind().bits) - 1; }
};

// Those that the port has, in the order of counter_kinds().
std::vector<ErrorCounter> read_error_counters(const std::string& sysfs_root, const std::string& device,
                                              unsigned port);

}  // namespace btl_rdma::tools
