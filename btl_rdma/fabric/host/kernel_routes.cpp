#include "btl_rdma/fabric/host/kernel_routes.hpp"

#include <linux/rtnetlink.h>
#include <netinet/in.h>

#include <cstring>

#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/verbs/handles.hpp"

namespace btl_rdma {
namespace {

std::optional<IpAddress> default_source_for(const IpAddress& destination) {
    constexpr std::uint16_t kDiscardPort = 9;
    const sockaddr_storage remote = destination.to_socket_address(kDiscardPort, 0);
    const UniqueFd probe(socket(remote.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_storage local{};
    socklen_t length = destination.is_v4() ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    if (!probe || connect(probe.get(), reinterpret_cast<const sockaddr*>(&remote), length) != 0 ||
        getsockname(probe.get(), reinterpret_cast<sockaddr*>(&local), &length) != 0) {
        return std::nullopt;
    }
    return IpAddress::from(reinterpret_cast<const sockaddr&>(local));
}

struct RouteMessage {
    nlmsghdr header;
    rtmsg route;
    std::array<std::uint8_t, 1024> attributes;

    [[nodiscard]] std::size_t used() const { return header.nlmsg_len - offsetof(RouteMessage, attributes); }

    void add(std::uint16_t type, const void* value, std::size_t size) {
        const rtattr attribute{static_cast<std::uint16_t>(RTA_LENGTH(size)), type};
        std::memcpy(&attributes[used()], &attribute, sizeof attribute);
        std::memcpy(&attributes[used() + sizeof attribute], value, size);
        header.nlmsg_len += RTA_SPACE(size);
    }

    [[nodiscard]] bool names_gateway_on(unsigned interface_index) const {
        bool has_gateway = false;
        unsigned leaves_by = 0;
        rtattr attribute{};
        for (std::size_t at = 0; at + RTA_SPACE(sizeof leaves_by) <= used();
             at += RTA_ALIGN(attribute.rta_len)) {
            std::memcpy(&attribute, &attributes[at], sizeof attribute);
            if (attribute.rta_len < sizeof attribute) break;
            has_gateway |= attribute.rta_type == RTA_GATEWAY || attribute.rta_type == RTA_VIA;
            if (attribute.rta_type == RTA_OIF)
                std::memcpy(&leaves_by, &attributes[at + sizeof attribute], sizeof leaves_by);
        }
        return has_gateway && leaves_by == interface_index;
    }
};

// Routed rails have a rule or a metric each, which a socket's choice of source does not reveal. Given an
// interface and no route, the kernel assumes a neighbour; so only an answer with a gateway counts.
bool has_gateway_route(const IpAddress& source, unsigned interface_index, const IpAddress& destination) {
    const std::size_t size = source.is_v4() ? sizeof(in_addr) : sizeof(in6_addr);
    RouteMessage message{};
    message.header.nlmsg_len = offsetof(RouteMessage, attributes);
    message.header.nlmsg_type = RTM_GETROUTE;
    message.header.nlmsg_flags = NLM_F_REQUEST;
    message.route.rtm_family = source.is_v4() ? AF_INET : AF_INET6;
    message.route.rtm_src_len = message.route.rtm_dst_len = 8 * size;
    message.add(RTA_SRC, &source.bytes[source.bytes.size() - size], size);
    message.add(RTA_DST, &destination.bytes[destination.bytes.size() - size], size);
    message.add(RTA_OIF, &interface_index, sizeof interface_index);

    const UniqueFd kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
    if (!kernel || send(kernel.get(), &message, message.header.nlmsg_len, 0) < 0) return false;
    const ssize_t length = recv(kernel.get(), &message, sizeof message, MSG_DONTWAIT);
    return length >= static_cast<ssize_t>(offsetof(RouteMessage, attributes)) &&
           message.header.nlmsg_len == static_cast<std::size_t>(length) &&
           message.header.nlmsg_type == RTM_NEWROUTE && message.names_gateway_on(interface_index);
}

}  // namespace

bool kernel_has_route(const IpAddress& source, unsigned interface_index, const IpAddress& destination) {
    if (source.is_v4() != destination.is_v4()) return false;
    const std::optional<IpAddress> chosen = default_source_for(destination);
    return (chosen && chosen->bytes == source.bytes) ||
           has_gateway_route(source, interface_index, destination);
}

}  // namespace btl_rdma
