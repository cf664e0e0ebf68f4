// A host's kernel: its routes, its firewall and its connection manager. Each test is named after its option.
#include <fcntl.h>
#include <net/if.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <poll.h>

#include "test/sim/checks/rig.hpp"

namespace btl_rdma::sim::checks {
namespace {

using namespace std::chrono_literals;
using FaultApart = Apart;

sockaddr* raw(sockaddr_storage& address) { return reinterpret_cast<sockaddr*>(&address); }
sockaddr_in& ipv4(sockaddr_storage& address) { return reinterpret_cast<sockaddr_in&>(address); }

bool has_route(in_addr destination, const in_addr* source) {
    nl_sock* socket = nl_socket_alloc();
    nl_msg* request = nlmsg_alloc_simple(RTM_GETROUTE, 0);
    rtmsg header{};
    header.rtm_family = AF_INET;
    nlmsg_append(request, &header, sizeof header, NLMSG_ALIGNTO);
    nla_put_u32(request, RTA_DST, destination.s_addr);
    if (source) nla_put_u32(request, RTA_SRC, source->s_addr);
    nl_send_auto(socket, request);
    unsigned char* answer = nullptr;
    sockaddr_nl sender{};
    const bool found = nl_recv(socket, &sender, &answer, nullptr) > 0;
    free(answer);
    nlmsg_free(request);
    nl_socket_free(socket);
    return found;
}

TEST_F(FaultApart, host_routes) {
    sockaddr_storage far = b.ip_address();
    sockaddr_storage near = a.ip_address();
    EXPECT_FALSE(has_route(ipv4(far).sin_addr, nullptr));
    EXPECT_TRUE(has_route(ipv4(far).sin_addr, &ipv4(near).sin_addr));
    const int client = socket(AF_INET, SOCK_STREAM, 0);
    EXPECT_EQ(connect(client, raw(far), sizeof(sockaddr_in)), -1);
    EXPECT_EQ(errno, ENETUNREACH);
    close(client);
    Call(a, b).establish();
    Call sourceless(a, b);
    EXPECT_EQ(rdma_resolve_addr(sourceless.active, nullptr, raw(far), 1000), 0);
    EXPECT_EQ(next_event(sourceless.out).status, -ENETUNREACH);
}

TEST_F(FaultApart, drop_tcp) {
    sockaddr_storage address = b.ip_address();
    socklen_t length = sizeof(sockaddr_in);
    const int server = socket(AF_INET, SOCK_STREAM, 0);
    ASSERT_EQ(bind(server, raw(address), length), 0);
    ASSERT_EQ(listen(server, 4), 0);
    ASSERT_EQ(getsockname(server, raw(address), &length), 0);
    for (const int host : {1, 2}) {
        move_to_host(host);
        pollfd client{socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), POLLOUT, 0};
        EXPECT_TRUE(connect(client.fd, raw(address), length) == 0 || errno == EINPROGRESS);
        EXPECT_EQ(poll(&client, 1, host == 1 ? 200 : 5000), host == 1 ? 0 : 1);
        EXPECT_EQ(becomes_readable(server, host == 1 ? 0 : 5000), host == 2);
        close(client.fd);
    }
    close(server);
}

TEST_F(FaultApart, block_route_ms) {
    Call call(a, b);
    call.resolve_address();
    EXPECT_GE(time_of([&] { EXPECT_EQ(rdma_resolve_route(call.active, 1), 0); }), 100ms);
}

TEST_F(FaultApart, lose_rtu) {
    Call call(a, b);
    call.resolve();
    EXPECT_EQ(call.connect(), 0);
    call.await_request();
    rdma_conn_param param{};
    param.qp_num = b.qp->qp_num;
    EXPECT_EQ(rdma_accept(call.passive, &param), 0);
    EXPECT_EQ(next_event(call.out).type, RDMA_CM_EVENT_CONNECT_RESPONSE);
    EXPECT_EQ(rdma_establish(call.active), 0);
    EXPECT_FALSE(becomes_readable(call.in->fd, 300));
    EXPECT_EQ(rdma_notify(call.passive, IBV_EVENT_COMM_EST), 0);
    ASSERT_TRUE(becomes_readable(call.in->fd, 0));
    EXPECT_EQ(next_event(call.in).type, RDMA_CM_EVENT_ESTABLISHED);
}

TEST_F(FaultApart, path_sl) {
    End other(3);
    Call to_second(a, b);
    Call to_third(a, other);
    to_second.establish();
    to_third.resolve();
    EXPECT_NE(to_second.active->route.path_rec->sl, 0);
    EXPECT_NE(to_second.active->route.path_rec->sl, to_third.active->route.path_rec->sl);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
    EXPECT_EQ(Work(b, a, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
}

TEST(FaultAlone, old_kernel) {
    EXPECT_EQ(ibv_is_fork_initialized(), IBV_FORK_DISABLED);
    EXPECT_EQ(ibv_fork_init(), 0);
    EXPECT_EQ(ibv_is_fork_initialized(), IBV_FORK_ENABLED);
    EXPECT_EQ(count(1, "fork_inits"), 1U);
}

TEST_F(FaultApart, too_late_for_fork_protection) { EXPECT_EQ(ibv_fork_init(), EINVAL); }

}  // namespace
}  // namespace btl_rdma::sim::checks
