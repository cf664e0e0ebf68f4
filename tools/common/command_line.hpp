// Options, by way of glibc's argp, which also gives --help, --usage and --version.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "btl_rdma/parameters/number.hpp"

namespace btl_rdma::tools {

// Exit statuses.
constexpr int kHealthy = 0;
constexpr int kFaultFound = 1;
constexpr int kCannotRun = 2;

struct Option {
    const char* name;      // null for a heading
    const char* argument;  // null for a switch
    const char* help;
    std::function<void(const std::string&)> take{};  // throws Error with what is allowed
};

Option flag(const char* name, bool& value, const char* help);
// Takes the same units as a parameter of that quantity, and "default" for what `value` holds now.
Option number(const char* name, std::uint32_t& value, std::uint32_t least, std::uint32_t most,
              const char* help, Quantity quantity = Quantity::kCount);

// The words that are not options.
struct Operands {
    const char* usage =
        nullptr;  // "FILE..."; null if the tool takes none, and otherwise it needs one at least
    std::vector<std::string>* words = nullptr;
};

// Ends the process after --help, --version or a mistake. In `description`, "\v" separates the text above the
// options from the text below.
void parse_command_line(int argc, char** argv, const char* description, std::vector<Option> options,
                        Operands operands = {});

}  // namespace btl_rdma::tools
