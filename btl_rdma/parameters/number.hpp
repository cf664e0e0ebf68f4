// Numbers and truth values, as people type them. Each is read in full or not at all.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace btl_rdma {

// What a number measures. This decides which units may follow it.
enum class Quantity {
    kCount,
    kBytes,
    kSeconds,
    kMicroseconds,
    kMegabitsPerSecond,
    kMegabytesPerSecond,
};

// Open MPI reads 010 as eight, and the tools' options read it as ten. Existing settings rely on both.
enum class LeadingZero { kOctal, kDecimal };

// The value for "no limit". Every larger number, up to SIZE_MAX, is read as this one.
constexpr std::int64_t kNoLimit = std::numeric_limits<std::int64_t>::max();

struct NamedNumber {
    std::string_view name;  // in lower case
    std::int64_t value;
};

struct NumberFormat {
    Quantity quantity = Quantity::kCount;
    std::int64_t least = 0;
    std::int64_t most = kNoLimit;
    std::span<const NamedNumber> names = {};
    LeadingZero leading_zero = LeadingZero::kOctal;

    // Returns nothing unless all of the text is a whole number in the range, or the name of one.
    [[nodiscard]] std::optional<std::int64_t> parse(std::string_view text) const;
    // The range for a message, as in "1 to 3600 seconds".
    [[nodiscard]] std::string range() const;
    // The range, and how to write it, for a message that refuses this text.
    [[nodiscard]] std::string allowed_in_place_of(std::string_view text) const;
};

constexpr const char* kTruthValues = "true or false, yes or no, on or off, 1 or 0";
std::optional<bool> parse_truth(std::string_view text);

}  // namespace btl_rdma
