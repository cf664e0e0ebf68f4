// Host names and IP sockets. A host's address 198.18.N.H is carried by 127.18.N.H, and nothing else is
// reachable.
#include <arpa/inet.h>
#include <linux/filter.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "test/sim/host/host.hpp"

namespace btl_rdma::sim {
namespace {

constexpr uint8_t kShown = kAddressBase >> 24;
constexpr uint8_t kCarried = 127;

// A copy of a socket address, with its IPv4 address within reach if it has one, mapped into IPv6 or not.
class Address {
  public:
    Address(const sockaddr* address, socklen_t size) : length(std::min<socklen_t>(size, sizeof storage_)) {
        if (address) memcpy(&storage_, address, length);
    }
    sockaddr* raw() { return reinterpret_cast<sockaddr*>(&storage_); }
    bool is_ip() const { return storage_.ss_family == AF_INET || storage_.ss_family == AF_INET6; }
    in_port_t& port() { return reinterpret_cast<sockaddr_in&>(storage_).sin_port; }

    uint8_t* ipv4() {
        if (storage_.ss_family == AF_INET)
            return reinterpret_cast<uint8_t*>(&reinterpret_cast<sockaddr_in&>(storage_).sin_addr);
        return storage_.ss_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&ipv6()) ? &ipv6().s6_addr[12]
                                                                               : nullptr;
    }
    bool is_simulated(uint8_t first) {
        return ipv4() && ipv4()[0] == first && ipv4()[1] == (kAddressBase >> 16 & 0xff);
    }
    bool is_wildcard() { return ipv4() ? ipv4()[0] == 0 : IN6_IS_ADDR_UNSPECIFIED(&ipv6()); }
    bool is_loopback() { return ipv4() ? ipv4()[0] == kCarried : IN6_IS_ADDR_LOOPBACK(&ipv6()); }

    socklen_t length;

  private:
    in6_addr& ipv6() { return reinterpret_cast<sockaddr_in6&>(storage_).sin6_addr; }
    sockaddr_storage storage_{};
};

int failure(int error) {
    errno = error;
    return -1;
}

bool has_network(uint8_t network) {
    for (const Interface& interface : host_interfaces()) {
        if (interface.ip == ip_address(network, current_host())) return true;
    }
    return false;
}

bool lacks_route(int fd, uint8_t network) {
    for (const Interface& interface : host_interfaces()) {
        if (interface.ip != ip_address(network, current_host()) || !routes_by_source(interface)) continue;
        sockaddr_storage storage{};
        socklen_t length = sizeof storage;
        getsockname(fd, reinterpret_cast<sockaddr*>(&storage), &length);
        Address source(reinterpret_cast<sockaddr*>(&storage), length);
        return !source.is_simulated(kShown) || source.ipv4()[2] != network;
    }
    return false;
}

bool is_cable_out(uint8_t network, int other_host) {
    return std::ranges::any_of(all_ports(), [&](const Port& port) {
        return !port.up &&
               (port.ip == ip_address(network, current_host()) || port.ip == ip_address(network, other_host));
    });
}

// A socket that hears nothing never ends its handshake, so neither end learns of the other.
void deafen_stream(int fd) {
    int type = 0;
    socklen_t length = sizeof type;
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &length) != 0 || type != SOCK_STREAM) return;
    sock_filter drop_all{BPF_RET | BPF_K, 0, 0, 0};
    const sock_fprog program{1, &drop_all};
    if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program) != 0)
        die("cannot drop TCP: %m");
}

// Calls a function that yields a socket address, and shows that address as the program knows it.
template <class Call>
int with_shown_address(sockaddr* out, socklen_t* length, Call call) {
    const socklen_t room = out ? *length : 0;
    const int result = call();
    if (result < 0 || !out) return result;
    Address address(out, std::min(room, *length));
    if (!address.is_simulated(kCarried)) return result;
    address.ipv4()[0] = kShown;
    memcpy(out, address.raw(), address.length);
    return result;
}

}  // namespace

extern "C" {

int bind(int fd, const sockaddr* wanted, socklen_t length) noexcept {
    static auto* const next = next_definition<decltype(bind)>("bind");
    Address address(wanted, length);
    if (!address.is_ip()) return next(fd, wanted, length);
    if (address.is_simulated(kShown) && address.ipv4()[3] == current_host() + 1 &&
        has_network(address.ipv4()[2])) {
        address.ipv4()[0] = kCarried;
    }
    if (address.is_wildcard())
        setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", 2);
    else if (!address.is_loopback())
        return failure(EADDRNOTAVAIL);
    return next(fd, address.raw(), address.length);
}

int connect(int fd, const sockaddr* wanted, socklen_t length) {
    static auto* const next = next_definition<decltype(connect)>("connect");
    Address address(wanted, length);
    if (!address.is_ip()) return next(fd, wanted, length);
    if (address.is_simulated(kShown) && has_network(address.ipv4()[2])) {
        if (address.ipv4()[3] != current_host() + 1) {
            if (lacks_route(fd, address.ipv4()[2])) return failure(ENETUNREACH);
            if (options().drop_tcp.holds(be16toh(address.port())) ||
                is_cable_out(address.ipv4()[2], address.ipv4()[3] - 1))
                deafen_stream(fd);
        }
        Address source = address;
        source.ipv4()[3] = current_host() + 1;
        source.port() = 0;
        static_cast<void>(bind(fd, source.raw(), source.length));  // fails if the program has chosen a source
        address.ipv4()[0] = kCarried;
    }
    return address.is_loopback() || address.is_wildcard() ? next(fd, address.raw(), address.length)
                                                          : failure(ENETUNREACH);
}

int getsockname(int fd, sockaddr* out, socklen_t* length) noexcept {
    static auto* const next = next_definition<decltype(getsockname)>("getsockname");
    return with_shown_address(out, length, [=] { return next(fd, out, length); });
}

int getpeername(int fd, sockaddr* out, socklen_t* length) noexcept {
    static auto* const next = next_definition<decltype(getpeername)>("getpeername");
    return with_shown_address(out, length, [=] { return next(fd, out, length); });
}

int accept4(int fd, sockaddr* out, socklen_t* length, int flags) {
    static auto* const next = next_definition<decltype(accept4)>("accept4");
    return with_shown_address(out, length, [=] { return next(fd, out, length, flags); });
}

int accept(int fd, sockaddr* out, socklen_t* length) { return accept4(fd, out, length, 0); }

// Knows the hosts, "localhost" and numbers, and never asks a name server.
int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** out) {
    static auto* const next = next_definition<decltype(getaddrinfo)>("getaddrinfo");
    addrinfo numeric = hints ? *hints : addrinfo{};
    char text[INET_ADDRSTRLEN];
    if (const int host = parse_host(name); host >= 0) {
        const in_addr address{htobe32(ip_address(0, host))};
        name = inet_ntop(AF_INET, &address, text, sizeof text);
    } else if (name && strcmp(name, "localhost") == 0) {
        name = "127.0.0.1";
    }
    numeric.ai_flags = (numeric.ai_flags | AI_NUMERICHOST) & ~AI_ADDRCONFIG;
    return next(name, service, &numeric, out);
}

int gethostname(char* name, size_t room) noexcept {
    return static_cast<size_t>(snprintf(name, room, "n%d", current_host() + 1)) < room
               ? 0
               : failure(ENAMETOOLONG);
}

int uname(utsname* out) noexcept {
    static auto* const next = next_definition<decltype(uname)>("uname");
    return next(out) == 0 ? gethostname(out->nodename, sizeof out->nodename) : -1;
}

}  // extern "C"
}  // namespace btl_rdma::sim
