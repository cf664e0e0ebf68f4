// One test for each rule, named after it. Each checks the error that the program gets; selftest checks the
// run's verdict.
#include <infiniband/umad.h>
#include <sys/mman.h>

#include "test/sim/checks/rig.hpp"

namespace btl_rdma::sim::checks {
namespace {

struct BreaksApart : Apart {
    // Connects the ends, with a's attributes changed.
    void join(const std::function<void(ibv_qp_attr&)>& change) {
        connect_by_hand(a, b, change);
        connect_by_hand(b, a);
    }
    static ibv_qp_attr state(ibv_qp_state wanted) {
        ibv_qp_attr attr{};
        attr.qp_state = wanted;
        return attr;
    }
};
using Breaks = Connected;

TEST_F(BreaksApart, transition) { EXPECT_EQ(a.modify(state(IBV_QPS_RTS), IBV_QP_STATE), EINVAL); }
TEST_F(BreaksApart, attribute_mask) { EXPECT_EQ(a.modify(state(IBV_QPS_INIT), IBV_QP_STATE), EINVAL); }

TEST_F(Breaks, attribute_value) {
    ibv_qp_attr attr{};
    attr.min_rnr_timer = 32;
    EXPECT_EQ(a.modify(attr, IBV_QP_MIN_RNR_TIMER), EINVAL);
}

TEST_F(BreaksApart, post_state) {
    EXPECT_EQ(a.receive(), EINVAL);
    connect_by_hand(a, b, {}, IBV_QPS_RTR);
    EXPECT_EQ(Work(a, b, IBV_WR_SEND).post(), EINVAL);
}

TEST_F(Breaks, opcode) { EXPECT_EQ(Work(a, b, IBV_WR_TSO).post(), EINVAL); }

TEST_F(Breaks, scatter_count) {
    Work work(a, b, IBV_WR_RDMA_WRITE);
    std::array<ibv_sge, 2> entries{work.entry, work.entry};
    work.wr.sg_list = entries.data();
    work.wr.num_sge = 2;
    EXPECT_EQ(work.post(), EINVAL);
}

TEST_F(Breaks, inline_size) {
    Work work(a, b, IBV_WR_RDMA_WRITE, 1);
    work.wr.send_flags |= IBV_SEND_INLINE;
    EXPECT_EQ(work.post(), EINVAL);
}

TEST_F(BreaksApart, late_flags) {
    a.remake_qp(64, IBV_QP_EX_WITH_RDMA_WRITE);
    Call call(a, b);
    call.establish();
    ibv_qp_ex* qp = ibv_qp_to_qp_ex(a.qp);
    const auto write = [&](unsigned early_flags, bool is_inline, unsigned late_flags, int requests = 1) {
        ibv_wr_start(qp);
        qp->wr_flags = early_flags;
        for (int i = 0; i < requests; ++i) {
            ibv_wr_rdma_write(qp, b.mr->rkey, b.address());
            if (is_inline)
                ibv_wr_set_inline_data(qp, a.memory, 8);
            else
                ibv_wr_set_sge(qp, a.mr->lkey, a.address(), 8);
        }
        qp->wr_flags = late_flags;
        return ibv_wr_complete(qp);
    };
    EXPECT_EQ(write(0, false, 0), 0);
    EXPECT_EQ(write(IBV_SEND_INLINE, true, IBV_SEND_INLINE), 0);
    EXPECT_EQ(write(0, false, IBV_SEND_INLINE), EINVAL);
    EXPECT_EQ(write(0, true, 0), EINVAL);
    EXPECT_EQ(write(0, false, 0, 2), EINVAL);
}

TEST_F(Breaks, send_queue_depth) {
    Work work(a, b, IBV_WR_RDMA_WRITE);
    work.wr.send_flags = 0;
    for (int i = 0; i < kDepth; ++i) EXPECT_EQ(work.post(), 0);
    EXPECT_EQ(work.post(), ENOMEM);
}

TEST_F(Breaks, receive_queue_depth) {
    for (int i = 0; i < kDepth; ++i) EXPECT_EQ(a.receive(), 0);
    EXPECT_EQ(a.receive(), ENOMEM);
}

TEST_F(Breaks, cq_overrun) {
    ASSERT_EQ(ibv_resize_cq(a.cq, 1), 0);
    for (int i = 0; i < 2; ++i) EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).post(), 0);
    EXPECT_EQ(a.async_event().event_type, IBV_EVENT_CQ_ERR);
}

TEST_F(Breaks, local_key) {
    Work work(a, b, IBV_WR_RDMA_WRITE);
    work.entry.lkey = a.mr->rkey;
    EXPECT_EQ(work.run(), IBV_WC_LOC_PROT_ERR);
}

TEST_F(Breaks, local_bounds) {
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE, kBytes + 1).run(), IBV_WC_LOC_PROT_ERR);
}

TEST_F(Breaks, local_access) {
    a.register_with(0);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_READ).run(), IBV_WC_LOC_PROT_ERR);
}

TEST_F(Breaks, remote_key) {
    Work work(a, b, IBV_WR_RDMA_WRITE);
    b.register_with(kAllAccess);
    EXPECT_EQ(work.run(), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(b.async_event().event_type, IBV_EVENT_QP_ACCESS_ERR);
}

TEST_F(Breaks, remote_bounds) {
    Work work(a, b, IBV_WR_RDMA_WRITE, kBytes);
    ++work.wr.wr.rdma.remote_addr;
    EXPECT_EQ(work.run(), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(b.memory[1], 0);
}

TEST_F(Breaks, remote_access) {
    b.register_with(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(BreaksApart, qp_access) {
    join([](ibv_qp_attr& attr) { attr.qp_access_flags = 0; });
    EXPECT_EQ(Work(b, a, IBV_WR_RDMA_WRITE).run(), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(BreaksApart, registration_access) {
    EXPECT_EQ(ibv_reg_mr(a.pd, a.memory, 1, IBV_ACCESS_REMOTE_WRITE), nullptr);
}

TEST_F(Breaks, unmapped_memory) {
    ASSERT_EQ(mprotect(b.memory, kBytes, PROT_NONE), 0);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_LOC_PROT_ERR);
}

TEST_F(Breaks, receive_length) {
    EXPECT_EQ(b.receive(7), 0);
    EXPECT_EQ(Work(a, b, IBV_WR_SEND, 8).run(), IBV_WC_REM_INV_REQ_ERR);
    EXPECT_EQ(b.completion().status, IBV_WC_LOC_LEN_ERR);
}

TEST_F(BreaksApart, receiver_not_ready) {
    join([](ibv_qp_attr& attr) { attr.rnr_retry = 3; });
    EXPECT_EQ(Work(a, b, IBV_WR_SEND).run(), IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST_F(Breaks, atomic_alignment) {
    Work work(a, b, IBV_WR_ATOMIC_FETCH_AND_ADD);
    work.wr.wr.atomic.remote_addr += 4;
    EXPECT_EQ(work.run(), IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(BreaksApart, read_depth) {
    join([](ibv_qp_attr& attr) { attr.max_rd_atomic = 2; });
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_READ).run(), IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(BreaksApart, sequence_number) {
    join([](ibv_qp_attr& attr) { attr.sq_psn = 5; });
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_RETRY_EXC_ERR);
}

TEST_F(BreaksApart, path_mtu) {
    join([](ibv_qp_attr& attr) { attr.path_mtu = IBV_MTU_2048; });
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(BreaksApart, partition) {
    const auto limited = [](const End& end) {
        return
            [&end](ibv_qp_attr& attr) { attr.pkey_index = ibv_get_pkey_index(end.context, 1, htobe16(3)); };
    };
    connect_by_hand(a, b, limited(a));
    connect_by_hand(b, a, limited(b));
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_RETRY_EXC_ERR);
}

TEST_F(BreaksApart, service_level) {
    connect_both_by_hand(a, b);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
}

TEST_F(BreaksApart, foreign_object) {
    EXPECT_EQ(ibv_create_cq(a.context, 1, nullptr, b.channel, 0), nullptr);
}
TEST_F(BreaksApart, object_in_use) { EXPECT_EQ(ibv_destroy_cq(a.cq), EBUSY); }

TEST_F(Breaks, unacked_events) {
    ASSERT_EQ(ibv_req_notify_cq(a.cq, 0), 0);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
    ibv_cq* cq = nullptr;
    void* user = nullptr;
    EXPECT_EQ(ibv_get_cq_event(a.channel, &cq, &user), 0);
}

TEST_F(BreaksApart, iwarp_manual_rts) { EXPECT_EQ(a.modify(state(IBV_QPS_RTS), IBV_QP_STATE), EAGAIN); }

TEST_F(Breaks, iwarp_read_sink) {
    a.register_with(IBV_ACCESS_LOCAL_WRITE);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_READ).run(), IBV_WC_LOC_PROT_ERR);
}

TEST_F(Breaks, iwarp_overrun) {
    EXPECT_NE(Work(a, b, IBV_WR_SEND).run(), IBV_WC_SUCCESS);
    EXPECT_EQ(next_event(call.in).type, RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(Breaks, iwarp_first_send) { EXPECT_EQ(Work(b, a, IBV_WR_RDMA_WRITE).post(), EINVAL); }

TEST_F(Breaks, iwarp_queued_read) {
    Work read(a, b, IBV_WR_RDMA_READ);
    EXPECT_EQ(read.run(), IBV_WC_SUCCESS);
    EXPECT_EQ(read.post(), 0);
    EXPECT_EQ(read.post(), 0);
    EXPECT_EQ(read.post(), EINVAL);
}

TEST_F(BreaksApart, cm_state) { EXPECT_EQ(Call(a, b).connect(), -1); }

TEST_F(BreaksApart, cm_private_data) {
    for (const auto& [native, most] : {std::pair{false, 56}, std::pair{true, 92}}) {
        Call call(a, b, native);
        call.resolve();
        EXPECT_EQ(call.connect(std::vector<uint8_t>(most + 1)), -1);
        EXPECT_EQ(call.connect(std::vector<uint8_t>(most)), 0);
    }
}

TEST_F(BreaksApart, cm_reserved_bytes) {
    Call call(a, b, true);
    call.resolve();
    EXPECT_EQ(call.connect(std::vector<uint8_t>{0, 0x40}), -1);
}

TEST_F(BreaksApart, cm_option) {
    int wide = 14;
    EXPECT_EQ(
        rdma_set_option(Call(a, b).active, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &wide, sizeof wide),
        -1);
}

TEST_F(BreaksApart, mad_format) {
    const int port = umad_open_port(nullptr, 1);
    std::vector<char> blank(umad_size() + 256);
    EXPECT_EQ(umad_send(port, umad_register(port, 3, 2, 1, nullptr), blank.data(), 256, 100, 0), -EIO);
    umad_close_port(port);
}

}  // namespace
}  // namespace btl_rdma::sim::checks
