// What a well-behaved program may count on. "Any" suites run on each kind of device, "Ib" suites on
// InfiniBand.
#include <arpa/inet.h>
#include <sys/wait.h>

#include <csignal>
#include <utility>

#include "test/sim/checks/rig.hpp"

namespace btl_rdma::sim::checks {
namespace {

constexpr uint32_t kMicrosoft = 0x1414;

using Any = Connected;
using AnyApart = Apart;
using Ib = Connected;
using IbApart = Apart;

TEST_F(Any, SendsWritesAndReadsCarryTheirBytes) {
    EXPECT_EQ(b.receive(), 0);
    EXPECT_EQ(Work(a, b, IBV_WR_SEND, 100).run(), IBV_WC_SUCCESS);
    EXPECT_EQ(b.completion().byte_len, 100U);
    EXPECT_EQ(memcmp(a.memory, b.memory, 100), 0);
    EXPECT_EQ(b.memory[100], 0);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE, 5000).run(), IBV_WC_SUCCESS);
    EXPECT_EQ(memcmp(a.memory, b.memory, 5000), 0);
    EXPECT_EQ(Work(b, a, IBV_WR_RDMA_READ, kBytes).run(), IBV_WC_SUCCESS);
    EXPECT_EQ(memcmp(a.memory, b.memory, kBytes), 0);
}

TEST_F(Any, OnlyASolicitedSendWakesAQueueArmedForOne) {
    const int refusal = ibv_req_notify_cq(b.cq, 1);
    ASSERT_EQ(refusal, b.device().vendor_id == kMicrosoft ? -EOPNOTSUPP : 0);
    Work work(a, b, IBV_WR_SEND);
    for (const bool solicited : {false, true}) {
        if (solicited) work.wr.send_flags |= IBV_SEND_SOLICITED;
        EXPECT_EQ(b.receive(), 0);
        EXPECT_EQ(work.run(), IBV_WC_SUCCESS);
        EXPECT_EQ(becomes_readable(b.channel->fd, 0), solicited && !refusal);
    }
}

TEST_F(Any, TheErrorStateFlushesReceives) {
    ibv_qp_attr attr{};
    attr.qp_state = IBV_QPS_ERR;
    EXPECT_EQ(a.receive(), 0);
    EXPECT_EQ(a.modify(attr, IBV_QP_STATE), 0);
    EXPECT_EQ(a.completion().status, IBV_WC_WR_FLUSH_ERR);
}

TEST_F(Any, ADisconnectReachesBothEnds) {
    EXPECT_EQ(rdma_disconnect(call.active), 0);
    EXPECT_EQ(next_event(call.in).type, RDMA_CM_EVENT_DISCONNECTED);
    EXPECT_EQ(rdma_disconnect(call.passive), 0);
    EXPECT_EQ(next_event(call.out).type, RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(Any, APortThatIsDownFailsRequestsAndComesBack) {
    const std::string command = std::string("switch-port n2 ") + b.context->device->name + ":1 ";
    ASSERT_EQ(system((command + "down").c_str()), 0);
    EXPECT_EQ(b.async_event().event_type, IBV_EVENT_PORT_ERR);
    EXPECT_EQ(b.port().state, IBV_PORT_DOWN);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_RETRY_EXC_ERR);
    ASSERT_EQ(system((command + "up").c_str()), 0);
    EXPECT_EQ(b.async_event().event_type, IBV_EVENT_PORT_ACTIVE);
}

TEST_F(AnyApart, ARejectCarriesItsData) {
    Call call(a, b);
    call.resolve();
    EXPECT_EQ(call.connect(std::vector<uint8_t>{1, 2, 3}), 0);
    const Event request = call.await_request();
    ASSERT_EQ(request.data.size(), a.is_iwarp() ? 3U : 56U);
    EXPECT_EQ(request.data[2], 3);
    EXPECT_EQ(rdma_reject(call.passive, "no", 2), 0);
    const Event reject = next_event(call.out);
    EXPECT_EQ(reject.type, RDMA_CM_EVENT_REJECTED);
    EXPECT_EQ(reject.status, a.is_iwarp() ? -ECONNREFUSED : 28);
    EXPECT_EQ(reject.data.at(1), 'o');
}

TEST_F(AnyApart, ACallToNobodyIsRejected) {
    Call call(a, b);
    call.resolve();
    rdma_destroy_id(std::exchange(call.listener, nullptr));
    EXPECT_EQ(call.connect(), 0);
    const bool is_adapter = a.device().vendor_id != 0;
    EXPECT_EQ(next_event(call.out).status, !a.is_iwarp() ? 8 : is_adapter ? -ECONNRESET : -ECONNREFUSED);
}

TEST_F(Ib, ASendWaitsForItsReceive) {
    EXPECT_EQ(Work(a, b, IBV_WR_SEND).post(), 0);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).post(), 0);  // which waits behind it
    EXPECT_EQ(b.memory[0], 0);
    EXPECT_EQ(b.receive(), 0);
    EXPECT_EQ(a.completion().opcode, IBV_WC_SEND);
    EXPECT_EQ(a.completion().opcode, IBV_WC_RDMA_WRITE);
    EXPECT_EQ(b.memory[0], 1);
}

TEST_F(Ib, AtomicsReturnTheOldValue) {
    const auto word = [](const End& end) { return *reinterpret_cast<const uint64_t*>(end.memory); };
    Work add(a, b, IBV_WR_ATOMIC_FETCH_AND_ADD);
    add.wr.wr.atomic.compare_add = 5;
    EXPECT_EQ(add.run(), IBV_WC_SUCCESS);
    EXPECT_EQ(word(a), 0U);
    Work swap(a, b, IBV_WR_ATOMIC_CMP_AND_SWP);
    swap.wr.wr.atomic.swap = 9;
    for (const uint64_t guess : {4, 5}) {
        swap.wr.wr.atomic.compare_add = guess;
        EXPECT_EQ(swap.run(), IBV_WC_SUCCESS);
        EXPECT_EQ(word(a), 5U);
        EXPECT_EQ(word(b), guess == 5 ? 9U : 5U);
    }
}

TEST_F(IbApart, ASharedReceiveQueueReportsItsLimit) {
    const End sharer(2, true);
    connect_by_hand(a, sharer);
    connect_by_hand(sharer, a);
    ibv_srq_attr attr{0, 0, 1};
    EXPECT_EQ(sharer.receive(), 0);
    EXPECT_EQ(ibv_modify_srq(sharer.srq, &attr, IBV_SRQ_LIMIT), 0);
    EXPECT_EQ(Work(a, sharer, IBV_WR_SEND).run(), IBV_WC_SUCCESS);
    EXPECT_EQ(sharer.completion().qp_num, sharer.qp->qp_num);
    EXPECT_EQ(sharer.async_event().event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
    EXPECT_EQ(sharer.receive(), 0);
    EXPECT_EQ(Work(a, sharer, IBV_WR_SEND).run(), IBV_WC_SUCCESS);
    EXPECT_FALSE(becomes_readable(sharer.context->async_fd, 0));  // until it is armed again
    EXPECT_GE(sharer.device().max_srq_wr, 32767);
}

TEST_F(IbApart, AWildcardListenerMakesItsPortUnavailable) {
    rdma_event_channel* channel = rdma_create_event_channel();
    sockaddr_storage own = b.ip_address();
    std::array<rdma_cm_id*, 2> ids{};
    for (rdma_cm_id*& id : ids) ASSERT_EQ(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), 0);
    ASSERT_EQ(rdma_listen(ids[0], 0), 0);
    reinterpret_cast<sockaddr_in&>(own).sin_port = rdma_get_src_port(ids[0]);
    EXPECT_EQ(rdma_bind_addr(ids[1], reinterpret_cast<sockaddr*>(&own)), -1);
    EXPECT_EQ(errno, EADDRNOTAVAIL);
    for (rdma_cm_id* id : ids) rdma_destroy_id(id);
    rdma_destroy_event_channel(channel);
}

TEST_F(IbApart, TheFirstPacketInRtrRaisesAnEvent) {
    connect_by_hand(a, b);
    connect_by_hand(b, a, {}, IBV_QPS_RTR);
    for (int i = 0; i < 2; ++i) EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
    EXPECT_EQ(b.async_event().event_type, IBV_EVENT_COMM_EST);
    EXPECT_FALSE(becomes_readable(b.context->async_fd, 0));
}

TEST_F(IbApart, ForkProtectionIsUnneeded) {
    EXPECT_EQ(ibv_fork_init(), 0);
    EXPECT_EQ(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
}

TEST_F(IbApart, AGivenPathTakesThePlaceOfRouteResolution) {
    Call call(a, b, true);
    call.resolve_address();
    ibv_path_data data{IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL, 0, {}};
    ibv_query_gid(a.context, 1, 0, &data.path.sgid);
    ibv_query_gid(b.context, 1, 0, &data.path.dgid);
    data.path.slid = htobe16(a.port().lid);
    data.path.dlid = htobe16(b.port().lid);
    data.path.pkey = htobe16(0x8002);
    data.path.mtu = IBV_MTU_512;
    ASSERT_EQ(rdma_set_option(call.active, RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &data, sizeof data), 0);
    EXPECT_EQ(next_event(call.out).type, RDMA_CM_EVENT_ROUTE_RESOLVED);
    EXPECT_EQ(call.connect(), 0);
    EXPECT_EQ(call.await_request().data.size(), 92U);
    call.accept();
    ibv_qp_attr attr{};
    ibv_qp_init_attr init{};
    EXPECT_EQ(ibv_query_qp(b.qp, &attr, IBV_QP_PATH_MTU | IBV_QP_PKEY_INDEX, &init), 0);
    EXPECT_EQ(attr.path_mtu, IBV_MTU_512);
    EXPECT_EQ(attr.pkey_index, ibv_get_pkey_index(b.context, 1, data.path.pkey));
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
}

TEST_F(IbApart, AStoppedProcessIsReachedAndAnEndedOneIsNot) {
    auto* told = reinterpret_cast<uint64_t*>(b.memory);
    const pid_t child = fork();
    if (child == 0) {
        const End own(2);
        connect_by_hand(own, a);
        told[0] = own.qp->qp_num;
        told[1] = own.address();
        told[2] = own.mr->rkey;
        raise(SIGSTOP);
        _exit(memcmp(own.memory, a.memory, kBytes) == 0 ? 0 : 1);
    }
    int status = 0;
    ASSERT_EQ(waitpid(child, &status, WUNTRACED), child);
    connect_by_hand(a, b, [&](ibv_qp_attr& attr) { attr.dest_qp_num = told[0]; });
    Work work(a, b, IBV_WR_RDMA_WRITE, kBytes);
    work.wr.wr.rdma = {told[1], static_cast<uint32_t>(told[2])};
    EXPECT_EQ(work.run(), IBV_WC_SUCCESS);
    kill(child, SIGCONT);
    ASSERT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
    EXPECT_EQ(work.run(), IBV_WC_RETRY_EXC_ERR);
}

TEST_F(IbApart, AProcessHoldsEightThousandQueuePairs) {
    std::vector<ibv_qp*> many(8000);
    for (ibv_qp*& qp : many) ASSERT_NE(qp = a.make_qp(), nullptr);
    for (ibv_qp* qp : many) ASSERT_EQ(ibv_destroy_qp(qp), 0);
}

TEST_F(IbApart, TcpJoinsTheHostsAndEachBindsOnlyItsOwnAddresses) {
    sockaddr_storage storage = b.ip_address();
    auto* address = reinterpret_cast<sockaddr*>(&storage);
    socklen_t length = sizeof(sockaddr_in);
    const int server = socket(AF_INET, SOCK_STREAM, 0);
    const int client = socket(AF_INET, SOCK_STREAM, 0);
    ASSERT_EQ(bind(server, address, length) | listen(server, 1) | getsockname(server, address, &length), 0);
    move_to_host(1);
    EXPECT_EQ(bind(client, address, length), -1);
    EXPECT_EQ(errno, EADDRNOTAVAIL);
    ASSERT_EQ(connect(client, address, length), 0);
    close(accept(server, address, &length));
    EXPECT_STREQ(inet_ntoa(reinterpret_cast<sockaddr_in&>(storage).sin_addr), "198.18.4.1");
    close(client);
    close(server);
}

}  // namespace
}  // namespace btl_rdma::sim::checks
