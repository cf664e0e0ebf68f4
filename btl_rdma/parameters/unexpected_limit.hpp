// The PML's one parameter. The tools judge its value as the PML does.
#pragma once

#include <cstddef>
#include <string_view>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/parameters/number.hpp"
#include "btl_rdma/parameters/text.hpp"

namespace btl_rdma {

constexpr const char* kUnexpectedLimitName = "pml_rdma_unexpected_limit";
constexpr const char* kDefaultUnexpectedLimit = "128 MiB";

// Throws Error.
inline std::size_t parse_unexpected_limit(std::string_view typed) {
    static constexpr NamedNumber kUnlimited[]{{"unlimited", kNoLimit}, {"-1", kNoLimit}};
    constexpr NumberFormat kFormat{Quantity::kBytes, 64 * 1024, kNoLimit, kUnlimited};
    const std::string_view text = without_comment(typed);
    if (const std::optional<std::int64_t> limit = kFormat.parse(text))
        return static_cast<std::size_t>(*limit);
    throw Error(std::string(kUnexpectedLimitName) + " is \"" + printable(text) + "\"; allowed is " +
                kFormat.allowed_in_place_of(text));
}

}  // namespace btl_rdma
