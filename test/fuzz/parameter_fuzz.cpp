// A text either is refused in one line, or gives a value in range that reads back as itself.
// The first byte of the input chooses the parameter.
// clang-format off
// sources: btl_rdma/parameters/number.cpp btl_rdma/parameters/table.cpp btl_rdma/parameters/text.cpp btl_rdma/parameters/unknown_name.cpp btl_rdma/fabric/name_list.cpp
// clang-format on
#include <cstdlib>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/parameters/table.hpp"
#include "btl_rdma/parameters/text.hpp"
#include "btl_rdma/parameters/unknown_name.hpp"

namespace {

using namespace btl_rdma;

void require(bool condition) {
    if (!condition) std::abort();
}

void try_value(const Parameter& parameter, std::string_view text) {
    std::optional<ParameterValue> value;
    try {
        value = parameter.parse(text);
    } catch (const ParameterError& error) {
        return require(printable(error.what()) == error.what());
    }
    if (!value || std::holds_alternative<std::string>(*value)) return;
    if (const std::int64_t* number = std::get_if<std::int64_t>(&*value))
        require(*number >= parameter.format.least && *number <= parameter.format.most);
    require(parameter.parse(to_string(*value)) == value);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    if (size == 0) return 0;
    const std::string_view text(reinterpret_cast<const char*>(data + 1), size - 1);
    try_value(parameter_table()[data[0] % parameter_table().size()], text);
    if (const std::optional<std::string> warning = unknown_name_warning(text, "a file"))
        require(printable(*warning) == *warning);
    return 0;
}
