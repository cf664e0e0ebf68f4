#include "btl_rdma/parameters/unknown_name.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/parameters/table.hpp"
#include "btl_rdma/parameters/text.hpp"

namespace btl_rdma {
namespace {

// Open MPI gives these to every component.
constexpr std::array<std::string_view, 3> kVersionNames{"major_version", "minor_version", "release_version"};

// The Levenshtein distance between two names.
std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
            diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
        }
    }
    return row.back();
}

std::string nearest_name(std::string_view typed) {
    // Other components have a verbosity of their own.
    if (edit_distance(typed, "verbose") <= 2) return "btl_base_verbose";
    // A name that was cut short or made longer is nearer than its many missing letters suggest.
    const auto remoteness = [typed](const Parameter& parameter) {
        const std::string_view name = parameter.name;
        const std::size_t distance = edit_distance(typed, name);
        const bool overlaps =
            name.find(typed) != std::string_view::npos || typed.find(name) != std::string_view::npos;
        // Two slips leave too little of a short name.
        const std::size_t most_slips = name.size() > 3 ? 2 : 1;
        return std::pair(distance > most_slips && !overlaps, distance);
    };
    return std::string(kParameterPrefix) + std::ranges::min_element(parameter_table(), {}, remoteness)->name;
}

bool is_known(std::string_view name) {
    if (!name.starts_with(kParameterPrefix)) return false;
    name.remove_prefix(kParameterPrefix.size());
    return find_parameter(name) != nullptr || std::ranges::count(kVersionNames, name) != 0;
}

}  // namespace

std::optional<std::string> unknown_name_warning(std::string_view name, std::string_view place) {
    // Open MPI also takes each name with its project in front.
    constexpr std::string_view kProject = "opal_";
    const std::string_view short_name = name.substr(name.starts_with(kProject) ? kProject.size() : 0);
    std::string tidy = lower_case(std::string(short_name));
    std::ranges::replace(tidy, '-', '_');
    if (!tidy.starts_with(kParameterPrefix) || is_known(short_name)) return std::nullopt;
    return "ignoring the unknown parameter " + printable(name) + ", set in " + printable(place) +
           ". The nearest real one is " +
           nearest_name(std::string_view(tidy).substr(kParameterPrefix.size()));
}

}  // namespace btl_rdma
