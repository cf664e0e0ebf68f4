#include "tools/health/words.hpp"

#include <algorithm>
#include <array>
#include <cstdio>

namespace btl_rdma::tools {

std::string count_of(std::uint64_t count, const std::string& noun) {
    return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string list_of(const std::vector<std::string>& names, std::size_t most) {
    std::string text;
    for (std::size_t index = 0; index < std::min(names.size(), most); ++index)
        text.append(index == 0 ? "" : index + 1 == names.size() ? " and " : ", ").append(names[index]);
    return names.size() <= most ? text : text + " and " + std::to_string(names.size() - most) + " more";
}

std::string rate_text(std::uint64_t megabits_per_second) {
    return fixed(static_cast<double>(megabits_per_second) / 1000, megabits_per_second % 1000 == 0 ? 0 : 1) +
           " Gbit/s";
}

std::string fixed(double value, int decimals) {
    std::array<char, 32> text{};
    std::snprintf(text.data(), text.size(), "%.*f", decimals, value);
    return text.data();
}

}  // namespace btl_rdma::tools
