// The host's routing table, as libnl's RTM_GETROUTE sees it. A host reaches 198.18.N.* from its own address
// on network N, with no gateway, and has no other routes. All other netlink requests go to the kernel.
#include <netinet/in.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>

#include <cstdlib>
#include <utility>

#include "test/sim/host/host.hpp"

namespace btl_rdma::sim {
namespace {

// The answer that this thread's next nl_recv on `asker` gets. It is null if there is no route.
thread_local nl_sock* asker = nullptr;
thread_local nl_msg* answer = nullptr;

nl_msg* route_through(const Interface& interface, uint32_t destination) {
    rtmsg header{};
    header.rtm_family = AF_INET;
    header.rtm_dst_len = 32;
    header.rtm_table = RT_TABLE_MAIN;
    header.rtm_type = RTN_UNICAST;
    nl_msg* route = nlmsg_alloc_simple(RTM_NEWROUTE, 0);
    if (!route) return nullptr;
    nlmsg_append(route, &header, sizeof header, NLMSG_ALIGNTO);
    nla_put_u32(route, RTA_DST, htobe32(destination));
    nla_put_u32(route, RTA_PREFSRC, htobe32(interface.ip));
    nla_put_u32(route, RTA_OIF, interface.index);
    return route;
}

nl_msg* find_route(nlmsghdr* request) {
    const nlattr* wanted = nlmsg_find_attr(request, sizeof(rtmsg), RTA_DST);
    if (!wanted || nla_len(wanted) != sizeof(in_addr)) return nullptr;
    const uint32_t destination = be32toh(nla_get_u32(wanted));
    for (const Interface& interface : host_interfaces()) {
        if (interface.ip >> 8 == destination >> 8) return route_through(interface, destination);
    }
    return nullptr;
}

}  // namespace

extern "C" {

int nl_send_auto(nl_sock* socket, nl_msg* message) {
    static auto* const next = next_definition<decltype(nl_send_auto)>("nl_send_auto");
    nlmsghdr* request = nlmsg_hdr(message);
    const bool is_look_up = request->nlmsg_type == RTM_GETROUTE && (request->nlmsg_flags & NLM_F_DUMP) == 0;
    if (!is_look_up) return next(socket, message);
    asker = socket;
    nlmsg_free(std::exchange(answer, find_route(request)));
    return static_cast<int>(request->nlmsg_len);
}

int nl_recv(nl_sock* socket, sockaddr_nl* sender, unsigned char** bytes, ucred** credentials) {
    static auto* const next = next_definition<decltype(nl_recv)>("nl_recv");
    if (socket != asker) return next(socket, sender, bytes, credentials);
    asker = nullptr;
    if (!answer) return -NLE_OBJ_NOTFOUND;
    const uint32_t length = nlmsg_hdr(answer)->nlmsg_len;
    *bytes = static_cast<unsigned char*>(malloc(length));
    if (*bytes) memcpy(*bytes, nlmsg_hdr(answer), length);
    nlmsg_free(std::exchange(answer, nullptr));
    return *bytes ? static_cast<int>(length) : -NLE_NOMEM;
}

}  // extern "C"
}  // namespace btl_rdma::sim
