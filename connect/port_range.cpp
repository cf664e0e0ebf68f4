#include "connect/port_range.hpp"

#include <unistd.h>

#include <cerrno>
#include <charconv>

#include "btl_rdma/base/error.hpp"

namespace btl_rdma::cpc {
namespace {

// How often to ask for any port. On iWARP, a port number that the connection manager picks may turn out to be
// taken by a TCP socket.
constexpr unsigned kTriesForAny = 16;

// Returns 0 if the text is no port number.
unsigned parse_port_number(std::string_view text) {
    while (text.starts_with(' ')) text.remove_prefix(1);
    while (text.ends_with(' ')) text.remove_suffix(1);
    std::uint16_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() && end == text.data() + text.size() ? value : 0;
}

}  // namespace

PortRange::PortRange(const std::string& text) {
    if (text.find_first_not_of(' ') == std::string::npos) return;
    const std::size_t dash = text.find('-');
    first_ = parse_port_number(std::string_view(text).substr(0, dash));
    last_ = dash == std::string::npos ? first_ : parse_port_number(std::string_view(text).substr(dash + 1));
    if (first_ == 0 || last_ < first_) {
        throw ParameterError("port_range", text,
                             "FIRST-LAST with 1 <= FIRST <= LAST <= 65535, or empty for any port");
    }
}

std::uint16_t PortRange::claim(const std::function<std::uint16_t(std::uint16_t)>& listen) const {
    const unsigned count = first_ == 0 ? kTriesForAny : last_ - first_ + 1;
    // The ranks of a node start at different port numbers, so that they seldom collide.
    const auto start = static_cast<unsigned>(getpid());
    unsigned unavailable = 0;
    for (unsigned step = 0; step < count; ++step) {
        try {
            return listen(first_ == 0 ? 0 : first_ + (start + step) % count);
        } catch (const Error& error) {
            // The connection manager says EADDRNOTAVAIL if a listener on all addresses has the port number.
            // If no number works, the address is what is not available.
            const bool may_be_taken =
                error.error_number() == EADDRNOTAVAIL && first_ != 0 && ++unavailable < count;
            if (error.error_number() != EADDRINUSE && !may_be_taken) throw;
        }
    }
    if (first_ == 0) throw Error("found no port to listen on", EADDRINUSE);
    throw Error("every port of btl_rdma_port_range " + std::to_string(first_) + "-" + std::to_string(last_) +
                " is in use; allow at least one for each rank on the host");
}

}  // namespace btl_rdma::cpc
