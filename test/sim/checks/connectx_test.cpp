// What the model of ConnectX does that the other profiles cannot show.
#include <utility>

#include "test/sim/checks/direct.hpp"

namespace btl_rdma::sim::checks {
namespace {

using Model = ConnectedDirectly;
using ModelApart = Apart;

bool takes_event(const End& end) {
    settle();
    ibv_cq* cq = nullptr;
    void* user = nullptr;
    if (!becomes_readable(end.channel->fd, 0) || ibv_get_cq_event(end.channel, &cq, &user) != 0) return false;
    ibv_ack_cq_events(cq, 1);
    return cq == end.cq;
}

TEST_F(Model, TheOwnerBitTurnsOverWithEachPass) {
    for (uint32_t i = 0; i < 3 * direct.cq.cqe_cnt; ++i) {
        direct.post(direct.next_wqe());
        const mlx5_cqe64& cqe = direct.completion();
        EXPECT_EQ(be16toh(cqe.wqe_counter), i);
        EXPECT_EQ(be32toh(cqe.sop_drop_qpn), MLX5_OPCODE_RDMA_WRITE << 24 | a.qp->qp_num);
        direct.cq.dbrec[0] = htobe32(direct.taken);
    }
}

TEST_F(Model, AShortSendLandsInItsCqe) {
    memset(b.memory, 0xee, 33);
    for (const uint32_t length : {32, 33}) {
        EXPECT_EQ(a.receive(), 0);
        EXPECT_EQ(Work(b, a, IBV_WR_SEND, length).run(), IBV_WC_SUCCESS);
        const mlx5_cqe64& cqe = direct.completion();
        const bool scattered = cqe.op_own & MLX5_INLINE_SCATTER_32;
        EXPECT_EQ(scattered, length == 32);
        EXPECT_EQ(memcmp(&cqe, b.memory, 32) == 0, scattered);
        EXPECT_EQ(memcmp(a.memory, b.memory, 32) != 0, scattered);
    }
}

TEST_F(Model, InlineDataAndAPointerGoTogether) {
    WriteWqe wqe = direct.next_wqe();
    wqe.control.qpn_ds = htobe32(a.qp->qp_num << 8 | 4);
    wqe.spare = wqe.data;
    wqe.data.byte_count = htobe32(MLX5_INLINE_SEG | 4);
    memcpy(&wqe.data.lkey, "head", 4);
    direct.post(wqe);
    EXPECT_EQ(direct.completion().op_own >> 4, MLX5_CQE_REQ);
    EXPECT_EQ(memcmp(b.memory, "head", 4), 0);
    EXPECT_EQ(memcmp(b.memory + 4, a.memory, 8), 0);
}

TEST_F(Model, ArmingBehindACompletionRaisesItsEventAtOnce) {
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).post(), 0);
    EXPECT_FALSE(takes_event(a));
    EXPECT_EQ(ibv_req_notify_cq(a.cq, 1), 0);
    EXPECT_FALSE(takes_event(a));
    EXPECT_EQ(ibv_req_notify_cq(a.cq, 0), 0);
    EXPECT_TRUE(takes_event(a));
}

TEST_F(Model, ArmingBeforeTheLastEventIsReadIsIgnored) {
    for (int i = 0; i < 2; ++i) {
        EXPECT_EQ(ibv_req_notify_cq(a.cq, 0), 0);
        settle();
        EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
    }
    EXPECT_TRUE(takes_event(a));
    EXPECT_FALSE(takes_event(a));
}

TEST_F(Model, WhatIsPostedAfterAFailureIsFlushed) {
    ibv_qp_attr attr{};
    attr.qp_state = IBV_QPS_ERR;
    EXPECT_EQ(a.modify(attr, IBV_QP_STATE), 0);
    Work work(a, b, IBV_WR_RDMA_WRITE);
    work.wr.send_flags = 0;
    EXPECT_EQ(work.run(), IBV_WC_WR_FLUSH_ERR);
    EXPECT_EQ(a.receive(), 0);
    const ibv_wc wc = a.completion();
    EXPECT_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
    EXPECT_EQ(wc.wr_id, 7);
}

TEST_F(Model, NoOrderIsPromised) { EXPECT_EQ(ibv_query_qp_data_in_order(a.qp, IBV_WR_RDMA_WRITE, 0), 0); }

TEST_F(ModelApart, AThreadDomainHasARegisterOfItsOwnAndAShortReadLandsInItsCqe) {
    ibv_td_init_attr wanted{};
    ibv_td* domain = ibv_alloc_td(a.context, &wanted);
    ibv_parent_domain_init_attr parts{};
    parts.pd = a.pd;
    parts.td = domain;
    ibv_pd* parent = ibv_alloc_parent_domain(a.context, &parts);
    ASSERT_NE(parent, nullptr);
    const void* shared_register = Direct(a, b).qp.bf.reg;
    ibv_qp_init_attr init{nullptr, a.cq, a.cq, nullptr, {kDepth, kDepth, 1, 1, 0}, IBV_QPT_RC, 1};
    ibv_destroy_qp(std::exchange(a.qp, ibv_create_qp(parent, &init)));
    EXPECT_NE(Direct(a, b).qp.bf.reg, shared_register);
    const uint64_t writes = count(1, "dma_writes");
    {
        Call call(a, b);
        call.establish();
        EXPECT_EQ(Work(a, b, IBV_WR_RDMA_READ).run(), IBV_WC_SUCCESS);
    }
    EXPECT_EQ(memcmp(a.memory, b.memory, 8), 0);
    EXPECT_EQ(count(1, "dma_writes"), writes + 1);
    EXPECT_EQ(ibv_destroy_qp(std::exchange(a.qp, nullptr)), 0);
    EXPECT_EQ(ibv_dealloc_pd(parent), 0);
    EXPECT_EQ(ibv_dealloc_td(domain), 0);
}

struct Loopback : testing::Test {
    Loopback() {
        connect_by_hand(end, end);
        work.wr.wr.rdma.remote_addr += 8;
    }
    [[nodiscard]] bool has_landed() const { return memcmp(end.memory, end.memory + 8, 8) == 0; }

    End end{1};
    Work work{end, end, IBV_WR_RDMA_WRITE};
};

TEST_F(Loopback, loopback_data) {
    EXPECT_EQ(work.run(), IBV_WC_SUCCESS);
    EXPECT_FALSE(has_landed());
    EXPECT_EQ(work.run(), IBV_WC_SUCCESS);
    EXPECT_TRUE(has_landed());
}

TEST_F(Loopback, loopback_doorbell) {
    for (int i = 0; i < 2; ++i) EXPECT_EQ(work.post(), 0);
    settle();
    EXPECT_FALSE(has_landed());
    EXPECT_EQ(count(1, "completions"), 0);
}

TEST(OtherProfile, libmlx5DisownsTheDevice) { EXPECT_FALSE(mlx5dv_is_supported(End(1).context->device)); }

}  // namespace
}  // namespace btl_rdma::sim::checks
