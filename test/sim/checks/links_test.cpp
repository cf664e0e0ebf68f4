// Links: their speeds, their retries and their counts. A "Fault" test is named after the option that it
// needs.
#include "test/sim/checks/rig.hpp"

namespace btl_rdma::sim::checks {
namespace {

using namespace std::chrono_literals;
using Fault = Connected;
using FaultApart = Apart;
using Counted = Connected;
using Retries = Apart;

TEST_F(Fault, speed) {
    EXPECT_EQ(a.port().active_width, 1);
    EXPECT_EQ(a.port().active_speed, 1);
    for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
        const auto taken = time_of([&] {
            for (int i = 0; i < 200; ++i) ASSERT_EQ(Work(a, b, opcode, kBytes).run(), IBV_WC_SUCCESS);
        });
        EXPECT_GE(taken, 104ms);  // 200 times 64 KiB at 1 Gbit/s
    }
}

TEST_F(FaultApart, down) {
    EXPECT_EQ(b.port().state, IBV_PORT_DOWN);
    EXPECT_EQ(b.port().lid, 0);
    run_command("switch-port n2 simib0:1 up");
    EXPECT_EQ(b.async_event().event_type, IBV_EVENT_LID_CHANGE);
    EXPECT_EQ(b.async_event().event_type, IBV_EVENT_PORT_ACTIVE);
    connect_both_by_hand(a, b);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
}

TEST_F(FaultApart, one_prefix) {
    ibv_gid gid{};
    ASSERT_EQ(ibv_query_gid(b.context, 2, 0, &gid), 0);
    EXPECT_EQ(be64toh(gid.global.subnet_prefix), 0xfe80ULL << 48);
    ibv_port_attr second{};
    ASSERT_EQ(ibv_query_port(b.context, 2, &second), 0);
    connect_by_hand(a, b, [&](ibv_qp_attr& attr) { attr.ah_attr.dlid = second.lid; });
    connect_by_hand(b, a);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_RETRY_EXC_ERR);
}

TEST_F(Fault, bonded) {
    End c(1);
    End d(2);
    Call second(c, d);
    second.establish();
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE, 100).run(), IBV_WC_SUCCESS);
    EXPECT_EQ(Work(c, d, IBV_WR_RDMA_WRITE, 30).run(), IBV_WC_SUCCESS);
    EXPECT_EQ(count(1, "member0_sent_bytes", "simroce0:1"), 100U);
    EXPECT_EQ(count(2, "member1_received_bytes", "simroce0:1"), 30U);
    EXPECT_EQ(count(1, "sent_bytes", "simroce0:1"), 130U);
    run_command("grep -qx 'roce0p0 roce0p1' $BTL_RDMA_SIM_DIR/n1/class/net/roce0/bonding/slaves");
}

TEST_F(Retries, TakeAsLongAsTheAttributesSay) {
    connect_by_hand(a, b, [](ibv_qp_attr& attr) { attr.timeout = 15; });
    connect_by_hand(b, a);
    run_command("switch-port n2 simib0:1 down");
    EXPECT_GE(time_of([&] { EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_RETRY_EXC_ERR); }), 1073ms);
}

TEST_F(Counted, AProgramReadsTheCountsOfItsHost) {
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE, 1000).run(), IBV_WC_SUCCESS);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_READ, 300).run(), IBV_WC_SUCCESS);
    EXPECT_EQ(Work(a, b, IBV_WR_ATOMIC_FETCH_AND_ADD).run(), IBV_WC_SUCCESS);
    EXPECT_EQ(Work(a, b, IBV_WR_SEND, 20).post(), 0);
    EXPECT_EQ(b.receive(), 0);
    EXPECT_EQ(count(1, "sent_bytes", "simib0:1"), 1028U);
    EXPECT_EQ(count(2, "sent_bytes"), 300U);
    EXPECT_EQ(count(1, "registrations", "simib0"), 1U);
    EXPECT_EQ(count(1, "queue_pairs", "simib0"), 1U);
    EXPECT_EQ(count(1, "rnr_waits"), 0U);
    EXPECT_EQ(count(2, "rnr_waits"), 1U);
}

}  // namespace
}  // namespace btl_rdma::sim::checks
