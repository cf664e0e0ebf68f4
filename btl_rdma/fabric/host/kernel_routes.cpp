#include "btl_rdma/fabric/host/kernel_routes.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "btl_rdma/fabric/host/netlink.hpp"

namespace btl_rdma {
namespace {

// An address as netlink carries it: 4 bytes for IPv4, and 16 for IPv6.
std::span<const std::uint8_t> bytes_of(const IpAddress& address) {
    return std::span(address.bytes).last(address.is_v4() ? sizeof(in_addr) : sizeof(in6_addr));
}

bool put_address(nl_msg& message, int type, const IpAddress& address) {
    return nla_put(&message, type, static_cast<int>(bytes_of(address).size()), bytes_of(address).data()) == 0;
}

// The route that the kernel would take, as "ip route get DESTINATION [from SOURCE [oif INTERFACE]]" shows it.
// Null if there is none. libnl's own rtnl_route_lookup takes neither a source nor an interface.
NetlinkRoute look_up(nl_sock& socket, const IpAddress& destination, const IpAddress* source = nullptr,
                     unsigned interface_index = 0) {
    rtmsg header{};
    header.rtm_family = destination.is_v4() ? AF_INET : AF_INET6;
    header.rtm_dst_len = 8 * bytes_of(destination).size();
    header.rtm_src_len = source != nullptr ? header.rtm_dst_len : 0;
    const NetlinkMessage request(nlmsg_alloc_simple(RTM_GETROUTE, 0));
    if (!request || nlmsg_append(request.get(), &header, sizeof header, NLMSG_ALIGNTO) != 0 ||
        !put_address(*request, RTA_DST, destination))
        return nullptr;
    if (source != nullptr && !put_address(*request, RTA_SRC, *source)) return nullptr;
    if (interface_index != 0 && nla_put_u32(request.get(), RTA_OIF, interface_index) != 0) return nullptr;
    if (nl_send_auto(&socket, request.get()) < 0) return nullptr;

    sockaddr_nl sender{};
    unsigned char* bytes = nullptr;
    const int length = nl_recv(&socket, &sender, &bytes, nullptr);
    if (length <= 0) return nullptr;
    const Owner<nlmsghdr, std::free> answer(reinterpret_cast<nlmsghdr*>(bytes));
    rtnl_route* route = nullptr;
    if (nlmsg_ok(answer.get(), length) == 0 || answer->nlmsg_type != RTM_NEWROUTE ||
        rtnl_route_parse(answer.get(), &route) != 0)
        return nullptr;
    return NetlinkRoute(route);
}

bool prefers_source(rtnl_route& route, const IpAddress& source) {
    nl_addr* preferred = rtnl_route_get_pref_src(&route);
    if (preferred == nullptr) return false;
    const auto* first = static_cast<const std::uint8_t*>(nl_addr_get_binary_addr(preferred));
    return std::ranges::equal(std::span(first, nl_addr_get_len(preferred)), bytes_of(source));
}

// The route's next hop on that interface, or null.
rtnl_nexthop* hop_on(rtnl_route& route, unsigned interface_index) {
    rtnl_nexthop* hop = rtnl_route_nexthop_n(&route, 0);
    return hop != nullptr && rtnl_route_nh_get_ifindex(hop) == static_cast<int>(interface_index) ? hop
                                                                                                 : nullptr;
}

}  // namespace

bool kernel_has_route(const IpAddress& source, unsigned interface_index, const IpAddress& destination) {
    if (source.is_v4() != destination.is_v4()) return false;
    const NetlinkSocket socket = open_route_socket();
    if (!socket) return false;
    if (const NetlinkRoute usual = look_up(*socket, destination); usual && prefers_source(*usual, source))
        return true;
    // A further rail may have a rule of its own, which only a look-up from its address shows.
    if (const NetlinkRoute by_rule = look_up(*socket, destination, &source);
        by_rule && hop_on(*by_rule, interface_index) != nullptr)
        return true;
    // Or it has a metric of its own, which only a look-up through its interface shows. Given an interface and
    // no route, the kernel assumes a neighbour, so here only a route with a gateway counts.
    const NetlinkRoute own = look_up(*socket, destination, &source, interface_index);
    rtnl_nexthop* hop = own ? hop_on(*own, interface_index) : nullptr;
    return hop != nullptr &&
           (rtnl_route_nh_get_gateway(hop) != nullptr || rtnl_route_nh_get_via(hop) != nullptr);
}

}  // namespace btl_rdma
