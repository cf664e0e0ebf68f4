// Owners of libnl's objects, for questions to the kernel about routes and network interfaces.
#pragma once

#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <netlink/route/link.h>
#include <netlink/route/route.h>

#include "btl_rdma/verbs/handles.hpp"

namespace btl_rdma {

using NetlinkSocket = Owner<nl_sock, nl_socket_free>;
using NetlinkMessage = Owner<nl_msg, nlmsg_free>;
using NetlinkLink = Owner<rtnl_link, rtnl_link_put>;
using NetlinkRoute = Owner<rtnl_route, rtnl_route_put>;

// A NETLINK_ROUTE socket on which each request gets exactly one answer. Null if the kernel gives none.
inline NetlinkSocket open_route_socket() {
    NetlinkSocket socket(nl_socket_alloc());
    if (!socket || nl_connect(socket.get(), NETLINK_ROUTE) != 0) return nullptr;
    nl_socket_disable_auto_ack(socket.get());
    return socket;
}

}  // namespace btl_rdma
