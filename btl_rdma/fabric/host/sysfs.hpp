#pragma once

#include <fcntl.h>

#include <array>
#include <charconv>
#include <optional>
#include <string>

#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/verbs/handles.hpp"

namespace btl_rdma {

// The start of a small kernel file; empty if it cannot be read.
inline std::string read_attribute(const std::string& path) {
    const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::array<char, 512> text{};
    const ssize_t length = file ? read(file.get(), text.data(), text.size()) : 0;
    return {text.data(), length > 0 ? static_cast<std::size_t>(length) : 0};
}

inline std::optional<int> read_number(const std::string& path) {
    const std::string text = read_attribute(path);
    int number = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc())
        return std::nullopt;
    return number;
}

}  // namespace btl_rdma
