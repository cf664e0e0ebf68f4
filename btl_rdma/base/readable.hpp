// Names come from hosts and from files, so they may hold any bytes.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <string>
#include <string_view>

namespace btl_rdma {

// The length of the UTF-8 character at the start of `text`, which is not empty, or 0 if it is not valid.
inline std::size_t utf8_length(std::string_view text, char32_t& code) {
    const auto lead = static_cast<unsigned char>(text.front());
    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    code = lead & (0x7fU >> length);
    if (length == 0) return 1;
    if (length == 1 || length > 4 || length > text.size()) return 0;
    for (const unsigned char byte : text.substr(1, length - 1)) {
        if ((byte & 0xc0U) != 0x80) return 0;
        code = code << 6 | (byte & 0x3fU);
    }
    const char32_t least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least && code <= 0x10ffff && !is_surrogate ? length : 0;
}

// Whether a character steers a terminal, ends a line or turns the direction of the text around it.
inline bool is_control(char32_t code) {
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

// Keeps valid UTF-8, and writes control characters and all other bytes as \xNN. After `most` characters, an
// ellipsis stands for the rest.
inline std::string readable(std::string_view text, std::size_t most = std::string_view::npos) {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::string shown;
    for (; !text.empty(); --most) {
        if (most == 0) return shown + "...";
        char32_t code = 0;
        const std::size_t length = utf8_length(text, code);
        const std::string_view bytes = text.substr(0, std::max<std::size_t>(length, 1));
        if (length != 0 && !is_control(code)) {
            shown += bytes;
        } else {
            for (const unsigned char byte : bytes)
                shown += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
        }
        text.remove_prefix(bytes.size());
    }
    return shown;
}

}  // namespace btl_rdma
