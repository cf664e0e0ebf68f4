#pragma once

#include <string>
#include <vector>

namespace btl_rdma {

// The items of a comma-separated list that a user typed, in lower case, without spaces or empty items.
std::vector<std::string> split_names(const std::string& list);

}  // namespace btl_rdma
