// Taking the words of a command line apart.
#pragma once

#include <charconv>
#include <string_view>
#include <utility>

namespace btl_rdma::sim {

template <class Number>
bool read_number(std::string_view text, Number least, Number most, Number& out) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), out);
    return error == std::errc() && end == text.end() && out >= least && out <= most;
}

inline std::pair<std::string_view, std::string_view> split(std::string_view text, char separator) {
    const size_t at = text.find(separator);
    return {text.substr(0, at), at == std::string_view::npos ? "" : text.substr(at + 1)};
}

}  // namespace btl_rdma::sim
