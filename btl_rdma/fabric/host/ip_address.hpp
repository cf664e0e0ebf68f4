#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace btl_rdma {

// An IPv6 address, or an IPv4 one in its mapped form, with the length of its subnet's prefix.
struct IpAddress {
    std::array<std::uint8_t, 16> bytes{};
    std::uint8_t prefix_length = 128;  // of the 128 bits, also for IPv4

    // Accepts "10.1.2.3", "10.1.0.0/16" and the IPv6 forms.
    static std::optional<IpAddress> parse(const std::string& text);
    static std::optional<IpAddress> from(const sockaddr& address);

    [[nodiscard]] bool is_v4() const;
    [[nodiscard]] bool is_link_local() const;
    [[nodiscard]] bool is_loopback() const;
    [[nodiscard]] bool subnet_contains(const IpAddress& other) const;
    // `interface_index` is the scope of a link-local IPv6 address.
    [[nodiscard]] sockaddr_storage to_socket_address(std::uint16_t port, unsigned interface_index) const;
    [[nodiscard]] std::string to_string() const;  // without the prefix length
    bool operator==(const IpAddress&) const = default;
};

}  // namespace btl_rdma
