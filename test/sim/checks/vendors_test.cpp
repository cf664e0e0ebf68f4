// The ways of each vendor's adapter. A suite is named after its profile, and a "Fault" test after its option.
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>

#include <set>
#include <thread>
#include <utility>

#include "test/sim/checks/rig.hpp"

namespace btl_rdma::sim::checks {
namespace {

using namespace std::chrono_literals;
using Adapter = Apart;  // either iWARP adapter
using Broadcom = Apart;
using Intel = Apart;
using Chelsio = Apart;
using SlowChelsio = Apart;
using Mana = Apart;
using Sriov = Apart;
using FaultApart = Apart;

// What becomes of reads and shared receives when every request breaks its connection.
std::set<std::string> fates_of_broken_requests() {
    std::set<std::string> fates;
    for (int round = 0; round < 80; ++round) {
        const bool reading = round % 2 == 0;
        End a(1);
        End b(2, true);
        Call call(a, b);
        call.establish();
        EXPECT_EQ(b.receive(), 0);
        const ibv_wc_status status =
            reading ? Work(b, a, IBV_WR_RDMA_READ, kBytes).run() : Work(a, b, IBV_WR_SEND, kBytes).run();
        if (b.memory[0] == 0 || b.memory[kBytes - 1] != 0) continue;
        ibv_wc wc{};
        if (reading)
            fates.insert(status == IBV_WC_SUCCESS ? "short read" : "failed read");
        else
            fates.insert(ibv_poll_cq(b.cq, 1, &wc) == 0 ? "lost receive" : "flushed receive");
    }
    return fates;
}

TEST_F(FaultApart, soft_roce) {
    EXPECT_EQ(a.device().vendor_id, 0xffffffU);
    EXPECT_EQ(fates_of_broken_requests(), (std::set<std::string>{"short read", "lost receive"}));
}

TEST(BrokenBroadcom, HasNoSoftDriversDefect) {
    EXPECT_EQ(fates_of_broken_requests(), (std::set<std::string>{"failed read", "flushed receive"}));
}

TEST_F(Broadcom, TakesLittleInlineData) {
    a.remake_qp(96, IBV_QP_EX_WITH_SEND);
    ASSERT_NE(a.qp, nullptr);
    a.remake_qp(97);
    EXPECT_EQ(a.qp, nullptr);
}

TEST_F(Adapter, DestroyingAnIdentifierWaitsForTheAnswer) {
    Call call(a, b);
    call.resolve();
    EXPECT_EQ(call.connect(), 0);
    call.await_request();
    std::jthread rejecter;
    const auto taken = time_of([&] {
        rejecter = std::jthread([&] {
            std::this_thread::sleep_for(300ms);
            rdma_reject(call.passive, nullptr, 0);
        });
        rdma_destroy_id(std::exchange(call.active, nullptr));
    });
    EXPECT_GE(taken, 300ms);
}

TEST_F(Adapter, ARequestIsSentAgainUntilTheLinkIsBack) {
    Call call(a, b);
    call.resolve();
    run_command("switch-port n2 simiw0:1 down");
    EXPECT_EQ(call.connect(), 0);
    EXPECT_FALSE(becomes_readable(call.out->fd, 400));
    run_command("switch-port n2 simiw0:1 up");
    call.await_request();
    call.accept();
}

TEST_F(Adapter, ExcessReadsAreQueued) {
    Call call(a, b);
    call.establish();
    for (int i = 0; i < kDepth; ++i) EXPECT_EQ(Work(a, b, IBV_WR_RDMA_READ).post(), 0);
}

int call_port_zero(Call& call) {
    reinterpret_cast<sockaddr_in*>(rdma_get_local_addr(call.listener))->sin_port = 0;
    call.resolve();
    return call.connect();
}

TEST_F(Intel, RefusesToCallPortZero) {
    Call call(a, b);
    EXPECT_EQ(call_port_zero(call), -1);
    EXPECT_EQ(errno, EINVAL);
}

TEST_F(Chelsio, ACallToPortZeroIsReset) {
    Call call(a, b);
    EXPECT_EQ(call_port_zero(call), 0);
    EXPECT_EQ(next_event(call.out).status, -ECONNRESET);
}

TEST_F(Chelsio, ASendOf16BytesBehindAWriteIsNotSolicited) {
    Call call(a, b);
    call.establish();
    ASSERT_EQ(ibv_req_notify_cq(b.cq, 1), 0);
    for (const uint32_t length : {16, 17}) {
        Work write(a, b, IBV_WR_RDMA_WRITE);
        Work send(a, b, IBV_WR_SEND, length);
        send.wr.send_flags |= IBV_SEND_SOLICITED;
        write.wr.next = &send.wr;
        EXPECT_EQ(b.receive(), 0);
        EXPECT_EQ(write.post(), 0);
        EXPECT_EQ(b.completion().byte_len, length);
        EXPECT_EQ(becomes_readable(b.channel->fd, 0), length != 16);
    }
}

TEST_F(SlowChelsio, ARequestThatNobodyAnswersEndsAfterAMinute) {
    Call call(a, b);
    call.resolve();
    EXPECT_EQ(call.connect(), 0);
    EXPECT_FALSE(becomes_readable(call.out->fd, 58000));
    EXPECT_EQ(next_event(call.out).type, RDMA_CM_EVENT_UNREACHABLE);
}

TEST_F(FaultApart, port_mapper_silent) {
    Call call(a, b);
    EXPECT_GE(time_of([&] { call.establish(); }), 10s);
}

TEST_F(Mana, HasNoAtomicsAndNoExtendedQueuePairs) {
    EXPECT_EQ(a.device().atomic_cap, IBV_ATOMIC_NONE);
    EXPECT_EQ(a.device().max_srq, 0);
    a.remake_qp(0, IBV_QP_EX_WITH_SEND);
    EXPECT_EQ(a.qp, nullptr);
}

TEST_F(Mana, ReadsInlineDataLate) {
    a.remake_qp(256);
    Call call(a, b);
    call.establish();
    Work send(a, b, IBV_WR_SEND);
    send.wr.send_flags |= IBV_SEND_INLINE;
    EXPECT_EQ(send.post(), 0);
    a.memory[0] = 99;
    EXPECT_EQ(b.receive(), 0);
    EXPECT_EQ(b.memory[0], 99);
}

TEST_F(FaultApart, no_solicited) {
    EXPECT_EQ(ibv_req_notify_cq(a.cq, 1), -EOPNOTSUPP);
    EXPECT_EQ(ibv_req_notify_cq(a.cq, 0), 0);
}

TEST_F(FaultApart, grh_required) {
    EXPECT_EQ(a.port().flags, IBV_QPF_GRH_REQUIRED);
    Call call(a, b);
    call.establish();
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
}

TEST_F(FaultApart, namespace) {
    Call call(a, b, true);
    call.resolve();
    EXPECT_EQ(call.connect(), 0);
    EXPECT_EQ(next_event(call.out).status, 28);
}

TEST_F(Sriov, RefusesWhatHasNoGlobalRouteHeader) {
    EXPECT_EQ(a.ip_address().ss_family, AF_UNSPEC);
    ibv_ah_attr address{};
    address.port_num = 1;
    EXPECT_EQ(ibv_create_ah(a.pd, &address), nullptr);
    const int port = umad_open_port(nullptr, 1);
    const int agent = umad_register(port, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 0, nullptr);
    std::vector<char> query(umad_size() + sizeof(umad_sa_packet));
    *static_cast<umad_hdr*>(umad_get_mad(query.data())) = {
        1, UMAD_CLASS_SUBN_ADM, 2, UMAD_METHOD_GET, 0, 0, 0, 0, 0, 0};
    umad_set_addr(query.data(), a.port().sm_lid, 1, 0, static_cast<int>(UMAD_QKEY));
    EXPECT_EQ(umad_send(port, agent, query.data(), sizeof(umad_sa_packet), 100, 0), -EIO);
    umad_get_mad_addr(query.data())->grh_present = 1;
    EXPECT_EQ(umad_send(port, agent, query.data(), sizeof(umad_sa_packet), 100, 0), 0);
    umad_close_port(port);
}

// The limit is two ends' regions, completion queues and queue pairs, of 64, 4 and 4 KiB, and 128 KiB more.
TEST_F(FaultApart, charge_queues) {
    EXPECT_EQ(ibv_create_cq(a.context, 2048, nullptr, nullptr, 0), nullptr);
    EXPECT_EQ(errno, ENOMEM);
    ibv_cq* largest = ibv_create_cq(a.context, 1024, nullptr, nullptr, 0);
    ASSERT_NE(largest, nullptr);
    ibv_srq_init_attr shared{nullptr, {1, 1, 0}};
    EXPECT_EQ(ibv_create_srq(a.pd, &shared), nullptr);
    EXPECT_EQ(a.make_qp(), nullptr);
    ibv_destroy_cq(largest);
    EXPECT_NE(a.srq = ibv_create_srq(a.pd, &shared), nullptr);
}

TEST_F(FaultApart, device_qps) {
    EXPECT_EQ(a.device().max_qp, 2);
    const End neighbour(1);
    EXPECT_EQ(a.make_qp(), nullptr);
    EXPECT_EQ(errno, ENOMEM);
    const End elsewhere(2);
    EXPECT_NE(elsewhere.qp, nullptr);
}

TEST_F(FaultApart, create_qp_ms) {
    EXPECT_GE(time_of([&] { a.remake_qp(0); }), 50ms);
}

}  // namespace
}  // namespace btl_rdma::sim::checks
