#include "btl_rdma/fabric/host/ip_address.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <charconv>
#include <cstring>

namespace btl_rdma {
namespace {

constexpr std::array<std::uint8_t, 12> kV4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr std::size_t kV4Offset = kV4Prefix.size();

IpAddress mapped(const in_addr& v4) {
    IpAddress address;
    std::copy(kV4Prefix.begin(), kV4Prefix.end(), address.bytes.begin());
    std::memcpy(&address.bytes[kV4Offset], &v4, sizeof v4);
    return address;
}

}  // namespace

std::optional<IpAddress> IpAddress::parse(const std::string& text) {
    const std::size_t slash = text.find('/');
    const std::string host = text.substr(0, slash);
    IpAddress address;
    unsigned width = 128;
    if (in_addr v4{}; inet_pton(AF_INET, host.c_str(), &v4) == 1) {
        address = mapped(v4);
        width = 32;
    } else if (inet_pton(AF_INET6, host.c_str(), address.bytes.data()) != 1) {
        return std::nullopt;
    }
    if (slash == std::string::npos) return address;

    unsigned length = 0;
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + slash + 1, end, length);
    if (error != std::errc() || stop != end || length > width) return std::nullopt;
    address.prefix_length = static_cast<std::uint8_t>(128 - width + length);
    return address;
}

std::optional<IpAddress> IpAddress::from(const sockaddr& address) {
    if (address.sa_family == AF_INET) return mapped(reinterpret_cast<const sockaddr_in&>(address).sin_addr);
    if (address.sa_family != AF_INET6) return std::nullopt;
    IpAddress result;
    const in6_addr& v6 = reinterpret_cast<const sockaddr_in6&>(address).sin6_addr;
    std::memcpy(result.bytes.data(), &v6, sizeof v6);
    return result;
}

bool IpAddress::is_v4() const { return std::equal(kV4Prefix.begin(), kV4Prefix.end(), bytes.begin()); }

bool IpAddress::is_link_local() const {
    if (is_v4()) return bytes[kV4Offset] == 169 && bytes[kV4Offset + 1] == 254;
    return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
}

bool IpAddress::is_loopback() const {
    if (is_v4()) return bytes[kV4Offset] == IN_LOOPBACKNET;
    return std::memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0;
}

bool IpAddress::subnet_contains(const IpAddress& other) const {
    if (is_v4() != other.is_v4()) return false;
    const unsigned length = std::min<unsigned>(prefix_length, 128);
    const unsigned whole = length / 8;
    const unsigned rest = length % 8;
    if (!std::equal(bytes.begin(), bytes.begin() + whole, other.bytes.begin())) return false;
    return rest == 0 || (bytes[whole] ^ other.bytes[whole]) >> (8 - rest) == 0;
}

sockaddr_storage IpAddress::to_socket_address(std::uint16_t port, unsigned interface_index) const {
    sockaddr_storage storage{};
    if (is_v4()) {
        sockaddr_in v4{};
        v4.sin_family = AF_INET;
        v4.sin_port = htons(port);
        std::memcpy(&v4.sin_addr, &bytes[kV4Offset], sizeof v4.sin_addr);
        std::memcpy(&storage, &v4, sizeof v4);
    } else {
        sockaddr_in6 v6{};
        v6.sin6_family = AF_INET6;
        v6.sin6_port = htons(port);
        v6.sin6_scope_id = is_link_local() ? interface_index : 0;
        std::memcpy(&v6.sin6_addr, bytes.data(), bytes.size());
        std::memcpy(&storage, &v6, sizeof v6);
    }
    return storage;
}

std::string IpAddress::to_string() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes[is_v4() ? kV4Offset : 0], text.data(), text.size());
    return text.data();
}

}  // namespace btl_rdma
