// Every btl_rdma_* parameter: its name, its default and what it allows.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "btl_rdma/parameters/number.hpp"

namespace btl_rdma {

constexpr std::string_view kParameterPrefix = "btl_rdma_";

// Two read-only variables that exist only while something is wrong. They show it in ompi_info, and so to the
// tools.
constexpr const char* kErrorVariable = "parameter_error";
constexpr const char* kWarningVariable = "parameter_warning";

using ParameterValue = std::variant<bool, std::int64_t, std::string>;

enum class ParameterType {
    kTruth,
    kNumber,
    kWords,  // checked by the code that knows the words
    kPath,
};

struct Parameter {
    const char* name;  // without the prefix
    ParameterType type;
    NumberFormat format = {};

    // The last three members are empty for a standard parameter of a BTL, which Open MPI declares and whose
    // default the module holds.
    std::optional<ParameterValue> default_value = {};
    int level = 0;  // of ompi_info, 1 to 9
    const char* help = nullptr;

    [[nodiscard]] bool is_standard() const { return !default_value; }
    // The allowed values, for help and messages. Empty for words and paths.
    [[nodiscard]] std::string allowed() const;
    // Reads a value. Returns nothing if the text asks for the default. Throws ParameterError.
    [[nodiscard]] std::optional<ParameterValue> parse(std::string_view text) const;
};

std::span<const Parameter> parameter_table();
// The parameter of that name, given without the prefix; null if there is none.
const Parameter* find_parameter(std::string_view name);

// A value as ompi_info and the manual write it.
std::string to_string(const ParameterValue& value);

}  // namespace btl_rdma
