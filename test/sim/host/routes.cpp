// The host's routing table, as libnl's RTM_GETROUTE sees it. A host reaches 198.18.N.* from its own address
// on network N, with no gateway, and has no other routes. With --host-routes, a rule by source leads to that
// route. All other netlink requests go to the kernel.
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

uint32_t number_in(nlmsghdr* request, int type) {
    const nlattr* attribute = nlmsg_find_attr(request, sizeof(rtmsg), type);
    return attribute && nla_len(attribute) == sizeof(uint32_t) ? nla_get_u32(attribute) : 0;
}

struct Question {
    explicit Question(nlmsghdr* request)
        : destination(be32toh(number_in(request, RTA_DST))),
          source(be32toh(number_in(request, RTA_SRC))),
          interface_index(number_in(request, RTA_OIF)),
          flags(static_cast<const rtmsg*>(nlmsg_data(request))->rtm_flags) {}

    uint32_t destination;
    uint32_t source;
    uint32_t interface_index;
    unsigned flags;
};

nl_msg* route_through(const Interface& interface, const Question& question, uint8_t table) {
    const bool by_source = routes_by_source(interface) && question.source;
    rtmsg header{};
    header.rtm_family = AF_INET;
    header.rtm_dst_len = 32;
    header.rtm_src_len = by_source ? 32 : 0;
    // The kernel names the true table only on request.
    header.rtm_table =
        question.flags & (RTM_F_LOOKUP_TABLE | RTM_F_FIB_MATCH) ? table : uint8_t{RT_TABLE_MAIN};
    header.rtm_type = RTN_UNICAST;
    nl_msg* route = nlmsg_alloc_simple(RTM_NEWROUTE, 0);
    if (!route) return nullptr;
    nlmsg_append(route, &header, sizeof header, NLMSG_ALIGNTO);
    nla_put_u32(route, RTA_DST, htobe32(question.destination));
    nla_put_u32(route, by_source ? RTA_SRC : RTA_PREFSRC,
                htobe32(by_source ? question.source : interface.ip));
    nla_put_u32(route, RTA_OIF, interface.index);
    return route;
}

nl_msg* find_route(const Question& question) {
    constexpr uint8_t kFirstOwnTable = 100;
    const std::vector<Interface> interfaces = host_interfaces();
    for (const Interface& interface : interfaces) {
        if (interface.ip >> 8 != question.destination >> 8) continue;
        if (!routes_by_source(interface) || interface.ip == question.destination)
            return route_through(interface, question, RT_TABLE_MAIN);
        if (question.source == interface.ip &&
            (!question.interface_index || question.interface_index == interface.index)) {
            return route_through(interface, question, kFirstOwnTable + (interface.ip >> 8 & 0xff));
        }
    }
    // Given an interface and no route, the kernel assumes a neighbour, unless it is asked for the table's
    // entry.
    for (const Interface& interface : interfaces) {
        if (routes_by_source(interface) && interface.index == question.interface_index &&
            question.destination && !(question.flags & RTM_F_FIB_MATCH)) {
            return route_through(interface, question, RT_TABLE_MAIN);
        }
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
    nlmsg_free(std::exchange(answer, find_route(Question(request))));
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
