#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace btl_rdma {

// The bytes that pairs of hexadecimal digits spell. Spaces are ignored.
inline std::vector<std::uint8_t> hex(std::string text) {
    std::erase(text, ' ');
    std::vector<std::uint8_t> bytes;
    for (std::size_t at = 0; at < text.size(); at += 2)
        bytes.push_back(std::stoi(text.substr(at, 2), nullptr, 16));
    return bytes;
}

}  // namespace btl_rdma
