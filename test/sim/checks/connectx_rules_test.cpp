// Breaks the rules in ways that libmlx5 never would. Each test's name is its rule, and then perhaps "_by_"
// and the way. Those of the suite Exact need --exact-bus.
#include <thread>

#include "test/sim/checks/direct.hpp"

namespace btl_rdma::sim::checks {
namespace {

struct Raw : ConnectedDirectly {
    void expect_refusal(const std::function<void(WriteWqe&)>& spoil) {
        const WriteWqe good = direct.next_wqe();
        WriteWqe bad = good;
        spoil(bad);
        direct.place(bad);
        direct.announce();
        direct.ring(good);
        EXPECT_EQ(direct.syndrome(), MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
        EXPECT_EQ(b.memory[0], 0);
    }
    static void set_opcode(WriteWqe& wqe, uint8_t opcode) { wqe.control.opmod_idx_opcode = htobe32(opcode); }
    void set_segments(WriteWqe& wqe, uint8_t count) const {
        wqe.control.qpn_ds = htobe32(a.qp->qp_num << 8 | count);
    }
};
using RawApart = Apart;
using Exact = Raw;

TEST_F(Raw, wqe_format_by_index) {
    expect_refusal([](WriteWqe& wqe) { wqe.control.opmod_idx_opcode |= htobe32(1 << 8); });
}

TEST_F(Raw, wqe_format_by_qp_number) {
    expect_refusal([](WriteWqe& wqe) { wqe.control.qpn_ds ^= htobe32(1 << 8); });
}

TEST_F(Raw, wqe_format_by_size_beyond_the_record) {
    expect_refusal([&](WriteWqe& wqe) { set_segments(wqe, 5); });
}

TEST_F(Raw, wqe_format_by_size_without_an_address) {
    expect_refusal([&](WriteWqe& wqe) { set_segments(wqe, 1); });
}

TEST_F(Raw, wqe_format_by_inline_data_beyond_the_end) {
    expect_refusal([](WriteWqe& wqe) { wqe.data.byte_count = htobe32(MLX5_INLINE_SEG | 13); });
}

TEST_F(Raw, wqe_format_by_empty_pointer) {
    expect_refusal([](WriteWqe& wqe) { wqe.data.byte_count = 0; });
}

TEST_F(Raw, opcode) {
    expect_refusal([](WriteWqe& wqe) { set_opcode(wqe, MLX5_OPCODE_TSO); });
}

TEST_F(Raw, inline_size) {
    expect_refusal([](WriteWqe& wqe) {
        set_opcode(wqe, MLX5_OPCODE_RDMA_READ);
        wqe.data.byte_count = htobe32(MLX5_INLINE_SEG | 8);
    });
}

TEST_F(Raw, scatter_count) {
    WriteWqe first = direct.next_wqe();
    set_segments(first, 20);
    first.spare = first.data;
    WriteWqe pointers{};
    for (size_t i = 0; i < 4; ++i) memcpy(reinterpret_cast<char*>(&pointers) + 16 * i, &first.data, 16);
    direct.place(first);
    for (int i = 0; i < 4; ++i) direct.place(pointers);
    direct.announce();
    direct.ring(first);
    EXPECT_EQ(direct.syndrome(), MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR);
}

TEST_F(RawApart, post_state) {
    connect_by_hand(a, b, {}, IBV_QPS_RTR);
    Direct direct(a, b);
    direct.post(direct.next_wqe());
    EXPECT_EQ(a.async_event().event_type, IBV_EVENT_QP_FATAL);
}

TEST_F(Raw, send_queue_depth) {
    for (uint32_t i = 0; i <= direct.qp.sq.wqe_cnt; ++i) {
        WriteWqe wqe = direct.next_wqe();
        wqe.control.fm_ce_se = 0;
        direct.post(wqe);
    }
    EXPECT_EQ(a.async_event().event_type, IBV_EVENT_QP_FATAL);
}

TEST_F(Raw, receive_queue_depth) {
    direct.qp.dbrec[MLX5_RCV_DBR] = htobe32(direct.qp.rq.wqe_cnt + 1);
    EXPECT_EQ(Work(b, a, IBV_WR_SEND).post(), 0);
    settle();
    EXPECT_EQ(count(1, "completions"), 0);
}

TEST(RawShared, wqe_format_by_link_beyond_the_queue) {
    const End a(1);
    const End b(2, true);
    connect_both_by_hand(a, b);
    mlx5dv_srq srq{};
    mlx5dv_obj objects{};
    objects.srq = {b.srq, &srq};
    ASSERT_EQ(mlx5dv_init_obj(&objects, MLX5DV_OBJ_SRQ), 0);
    for (int i = 0; i < 2; ++i) EXPECT_EQ(b.receive(), 0);
    static_cast<mlx5_wqe_srq_next_seg*>(srq.buf)->next_wqe_index = htobe16(1000);
    for (int i = 0; i < 2; ++i) EXPECT_EQ(Work(a, b, IBV_WR_SEND).post(), 0);
    settle();
    EXPECT_EQ(count(2, "completions"), 1);
}

TEST_F(Raw, cq_overrun) {
    for (uint32_t i = 0; i < direct.cq.cqe_cnt; ++i) {
        direct.post(direct.next_wqe());
        direct.completion();
    }
    EXPECT_FALSE(becomes_readable(a.context->async_fd, 0));
    direct.post(direct.next_wqe());
    EXPECT_EQ(a.async_event().event_type, IBV_EVENT_CQ_ERR);
}

TEST_F(Raw, cq_ownership) {
    direct.post(direct.next_wqe());
    EXPECT_EQ(direct.completion().op_own >> 4, MLX5_CQE_REQ);
    direct.cq.dbrec[0] = htobe32(2);
}

TEST_F(Raw, missing_doorbell_by_destroying) {
    direct.place(direct.next_wqe());
    direct.announce();
    settle();
    EXPECT_EQ(b.memory[0], 0);
}

// The record is put back, so that only the adapter's own watch can have noticed.
TEST_F(Raw, missing_doorbell_by_waiting) {
    direct.place(direct.next_wqe());
    direct.announce();
    std::this_thread::sleep_for(std::chrono::seconds(6));
    EXPECT_EQ(b.memory[0], 0);
    direct.qp.dbrec[MLX5_SND_DBR] = 0;
}

TEST_F(Exact, early_doorbell_by_sending) {
    const WriteWqe wqe = direct.next_wqe();
    direct.place(wqe);
    direct.ring(wqe);
    EXPECT_EQ(b.memory[0], 0);
}

TEST_F(Exact, early_doorbell_by_arming) {
    *reinterpret_cast<volatile uint64_t*>(static_cast<char*>(direct.cq.cq_uar) + MLX5_CQ_DOORBELL) =
        htobe64(direct.cq.cqn);
    direct.post(direct.next_wqe());
    EXPECT_FALSE(becomes_readable(a.channel->fd, 0));
}

TEST_F(Exact, stray_doorbell_by_another_uar) {
    Direct misled = direct;
    misled.qp.bf.reg = static_cast<char*>(direct.cq.cq_uar) + 0x800;
    const WriteWqe wqe = direct.next_wqe();
    direct.place(wqe);
    direct.announce();
    misled.ring(wqe);
    EXPECT_EQ(b.memory[0], 0);
    direct.ring(wqe);
    EXPECT_EQ(b.memory[0], 1);
}

TEST_F(Exact, stray_doorbell_by_missing_the_register) {
    *static_cast<volatile uint64_t*>(direct.cq.cq_uar) = htobe64(direct.cq.cqn);
    EXPECT_EQ(count(1, "doorbells"), 0);
}

TEST_F(Exact, blueflame_copy) {
    WriteWqe wqe = direct.next_wqe();
    direct.place(wqe);
    direct.announce();
    wqe.data.addr ^= htobe64(8);
    for (size_t i = 0; i < 8; ++i) {
        uint64_t word = 0;
        memcpy(&word, reinterpret_cast<char*>(&wqe) + 8 * i, 8);
        static_cast<volatile uint64_t*>(direct.qp.bf.reg)[i] = word;
    }
    EXPECT_EQ(count(1, "dma_reads"), 2);
}

}  // namespace
}  // namespace btl_rdma::sim::checks
