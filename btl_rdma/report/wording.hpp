// Numbers and lists in words, for the summary and the report. None of it follows the application's locale.
#pragma once

#include <chrono>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace btl_rdma::report {

// The order of names in which n2 comes before n10.
struct NaturalOrder {
    bool operator()(const std::string& left, const std::string& right) const;
};
using Names = std::set<std::string, NaturalOrder>;
using Ranks = std::set<std::uint32_t>;

std::string number_text(std::uint64_t number);                       // "12,345"
std::string count_text(std::uint64_t count, std::string_view noun);  // "1 rank", "2 ranks"
std::string times_text(std::uint64_t count);                         // "once", "3 times"
std::string bytes_text(double bytes);                                // "1.5 GiB"
std::string length_text(std::chrono::milliseconds length);           // "4.1 s", "2.5 h"
std::string rate_text(std::uint64_t megabits_per_second);            // "100 Gbit/s"
std::string share_text(std::uint64_t part, std::uint64_t whole);     // "52%"

// These make text from a record safe for a terminal, and shorten it if it is very long.
std::string name_text(std::string_view name);
std::string reason_text(std::string_view reason);

inline constexpr std::size_t kMostNamed = 6;
// "a, b and c". Only the first `most` are named, and `unnamed` more are counted with the rest.
std::string list_text(const std::vector<std::string>& items, std::uint64_t unnamed = 0,
                      std::size_t most = kMostNamed);
std::string names_text(const Names& names);
// "n[1-8], n10 and 40 more"
std::string hosts_text(const Names& hosts);

// Ranks from `first` to `last`, both included.
struct RankRange {
    std::uint32_t first = 0;
    std::uint32_t last = 0;

    [[nodiscard]] std::uint64_t size() const { return std::uint64_t{last} - first + 1; }
};
std::vector<RankRange> ranges_of(const Ranks& ranks);
// "rank 3", "ranks 0-7 and 12"
std::string ranks_text(const std::vector<RankRange>& ranges);

}  // namespace btl_rdma::report
