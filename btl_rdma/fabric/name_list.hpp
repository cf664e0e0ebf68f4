#pragma once

#include <string>
#include <vector>

namespace btl_rdma {

// The items of a comma-separated list that a user typed, in lower case, without spaces or empty items.
std::vector<std::string> split_names(const std::string& list);

std::string lower_case(std::string text);
// "a, b, c"
std::string join_names(const std::vector<std::string>& names);

}  // namespace btl_rdma
