#include "tools/common/command_line.hpp"

#include <argp.h>

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/parameters/text.hpp"
#include "btl_rdma_config.h"

namespace btl_rdma::tools {
namespace {

constexpr int kFirstKey = 256;  // above the short options

struct Grammar {
    std::vector<Option> options;
    Operands operands;
};

error_t take_option(int key, char* argument, argp_state* state) {
    const auto& [options, operands] = *static_cast<const Grammar*>(state->input);
    if (operands.usage != nullptr && key == ARGP_KEY_NO_ARGS) argp_usage(state);
    if (operands.usage != nullptr && key == ARGP_KEY_ARG) {
        operands.words->emplace_back(argument);
        return 0;
    }
    const auto index = static_cast<std::size_t>(key - kFirstKey);
    if (index >= options.size()) return ARGP_ERR_UNKNOWN;
    const std::string text(unquoted(argument == nullptr ? "" : argument));
    try {
        options[index].take(text);
    } catch (const Error& error) {
        argp_error(state, "--%s is \"%s\"; allowed: %s", options[index].name, printable(text).c_str(),
                   error.what());
    }
    return 0;
}

}  // namespace

Option flag(const char* name, bool& value, const char* help) {
    return {name, nullptr, help, [&value](const std::string& /*text*/) { value = true; }};
}

Option number(const char* name, std::uint32_t& value, std::uint32_t least, std::uint32_t most,
              const char* help, Quantity quantity) {
    const NumberFormat format{quantity, least, most, {}, LeadingZero::kDecimal};
    return {name, "N", help, [&value, format, initial = value](const std::string& text) {
                const std::optional<std::int64_t> number =
                    lower_case(text) == "default" ? initial : format.parse(text);
                if (!number) throw Error(format.allowed_in_place_of(text));
                value = static_cast<std::uint32_t>(*number);
            }};
}

void parse_command_line(int argc, char** argv, const char* description, std::vector<Option> options,
                        Operands operands) {
    argp_program_version_hook = [](FILE* stream, argp_state* state) {
        std::fprintf(stream, "%s %s\n", state->name, BTL_RDMA_VERSION);
    };
    argp_err_exit_status = kCannotRun;
    std::vector<argp_option> table;
    for (const Option& option : options) {
        const int key = option.name == nullptr ? 0 : kFirstKey + static_cast<int>(table.size());
        table.push_back({option.name, key, option.argument, 0, option.help, 0});
    }
    table.push_back({});
    const argp parser{table.data(), take_option, operands.usage, description, nullptr, nullptr, nullptr};
    Grammar grammar{std::move(options), operands};
    argp_parse(&parser, argc, argv, 0, nullptr, &grammar);
}

}  // namespace btl_rdma::tools
