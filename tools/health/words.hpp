// Numbers and lists as the health checks write them in a sentence.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "btl_rdma/report/wording.hpp"

namespace btl_rdma::tools {

// "1 link", "2000 links". Scripts read these numbers, so they have no commas.
std::string count_of(std::uint64_t count, const std::string& noun);
// "a", "a and b", "a, b and c", or "a, b and 7 more" if there are more than `most`.
inline std::string list_of(const std::vector<std::string>& names, std::size_t most = SIZE_MAX) {
    return report::list_text(names, 0, most);
}
using report::rate_text;
// With so many decimals.
std::string fixed(double value, int decimals);

}  // namespace btl_rdma::tools
