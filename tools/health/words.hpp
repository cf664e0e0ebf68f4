// Numbers and lists as the health checks write them in a sentence.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace btl_rdma::tools {

// "1 link", "2 links"
std::string count_of(std::uint64_t count, const std::string& noun);
// "a", "a and b", "a, b and c", or "a, b and 7 more" if there are more than `most`.
std::string list_of(const std::vector<std::string>& names, std::size_t most = SIZE_MAX);
// "2.5 Gbit/s"
std::string rate_text(std::uint64_t megabits_per_second);
// With so many decimals.
std::string fixed(double value, int decimals);

}  // namespace btl_rdma::tools
