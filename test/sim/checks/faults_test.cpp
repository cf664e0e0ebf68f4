// Each test needs the options that selftest gives it, and shows that they have their effect.
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <thread>

#include "test/sim/checks/rig.hpp"

namespace btl_rdma::sim::checks {
namespace {

using Fault = Connected;
using FaultApart = Apart;

TEST_F(Fault, scramble) {
    constexpr uint32_t kLength = 64;
    const volatile uint8_t* target = b.memory;
    std::atomic<bool> seen = false;
    std::jthread reader([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
            const uint8_t last = target[kLength - 1];
            if (static_cast<uint8_t>(target[0] + 1) == last) seen = true;  // the first byte is a round behind
        }
    });
    for (int round = 1; round < 100000 && !seen; ++round) {
        memset(a.memory, round, kLength);
        ASSERT_EQ(Work(a, b, IBV_WR_RDMA_WRITE, kLength).run(), IBV_WC_SUCCESS);
        ASSERT_EQ(memcmp(a.memory, b.memory, kLength), 0);
    }
    EXPECT_TRUE(seen);
}

TEST_F(Fault, corrupt) {
    const auto wrong_bytes_after_write = [this](uint32_t length) {
        memset(a.memory, 7, length);
        EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE, length).run(), IBV_WC_SUCCESS);
        EXPECT_EQ(std::count(a.memory, a.memory + length, 7), length);
        return length - std::count(b.memory, b.memory + length, 7);
    };
    EXPECT_EQ(wrong_bytes_after_write(100), 0);
    EXPECT_EQ(wrong_bytes_after_write(99), 0);
    EXPECT_EQ(wrong_bytes_after_write(200), 1);
    EXPECT_NE(b.memory[100], 7);
    EXPECT_EQ(wrong_bytes_after_write(200), 0);
}

TEST_F(Fault, lazy_writes) {
    bool early = false;
    for (int round = 1; round < 100 && !early; ++round) {
        a.memory[0] = round;
        ASSERT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
        early = b.memory[0] != round;
        ASSERT_EQ(Work(a, b, IBV_WR_RDMA_READ).run(), IBV_WC_SUCCESS);
        ASSERT_EQ(a.memory[0], round);
    }
    EXPECT_TRUE(early);
}

TEST_F(Fault, latency_us) {
    bool late = false;
    for (int round = 1; round < 100 && !late; ++round) {
        a.memory[0] = round;
        ASSERT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).post(), 0);
        late = b.memory[0] != round;
        ASSERT_EQ(a.completion().status, IBV_WC_SUCCESS);
        ASSERT_EQ(b.memory[0], round);
    }
    EXPECT_TRUE(late);
}

TEST(FaultAlone, break) {
    std::set<std::string> fates;
    for (int round = 0; round < 40; ++round) {
        const End a(1);
        const End b(2);
        connect_by_hand(a, b);
        connect_by_hand(b, a);
        EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE, kBytes).run(), IBV_WC_RETRY_EXC_ERR);
        fates.insert(b.memory[kBytes - 1] ? "whole" : b.memory[0] ? "part" : "none");
    }
    EXPECT_EQ(fates.size(), 3U);
}

TEST_F(FaultApart, flaps) {
    connect_by_hand(a, b);
    while (!becomes_readable(a.context->async_fd, 10) && !becomes_readable(b.context->async_fd, 10)) continue;
    const End& hit = becomes_readable(a.context->async_fd, 0) ? a : b;
    EXPECT_EQ(hit.async_event().event_type, IBV_EVENT_PORT_ERR);
    EXPECT_EQ(hit.async_event().event_type, IBV_EVENT_PORT_ACTIVE);
}

TEST_F(FaultApart, cm_lose) {
    Call call(a, b);
    call.resolve();
    EXPECT_EQ(call.connect(), 0);
    EXPECT_EQ(next_event(call.out).type, RDMA_CM_EVENT_UNREACHABLE);
    EXPECT_FALSE(becomes_readable(call.in->fd, 0));
}

TEST_F(FaultApart, cm_late) {
    bool late = false;
    for (int round = 0; round < 20 && !late; ++round) {
        Call call(a, b);
        call.resolve();
        EXPECT_EQ(call.connect(), 0);
        late = !becomes_readable(call.in->fd, 0);
        call.await_request();
    }
    EXPECT_TRUE(late);
}

TEST_F(FaultApart, cm_duplicate) {
    Call call(a, b);
    call.resolve();
    EXPECT_EQ(call.connect(), 0);
    call.await_request();
    rdma_destroy_id(call.passive);
    call.await_request();
    for (int copy = 0; copy < 2; ++copy) EXPECT_EQ(next_event(call.out).type, RDMA_CM_EVENT_REJECTED);
}

TEST_F(FaultApart, block_resolve_ms) {
    Call call(a, b);
    EXPECT_EQ(rdma_resolve_addr(call.active, nullptr, rdma_get_local_addr(call.listener), 1000), 0);
    EXPECT_EQ(next_event(call.out).type, RDMA_CM_EVENT_ADDR_ERROR);
    call.resolve();
}

TEST_F(FaultApart, fail) {
    EXPECT_EQ(a.make_qp(), nullptr);
    EXPECT_EQ(errno, ENOMEM);
    ibv_qp* fourth = a.make_qp();
    ASSERT_NE(fourth, nullptr);
    ibv_destroy_qp(fourth);
}

TEST_F(FaultApart, qp_limit) {
    EXPECT_EQ(a.make_qp(), nullptr);
    ibv_destroy_qp(a.qp);
    EXPECT_NE(a.qp = a.make_qp(), nullptr);
}

TEST_F(FaultApart, memlock) {
    EXPECT_EQ(ibv_reg_mr(a.pd, a.memory, 1, 0), nullptr);
    EXPECT_EQ(errno, ENOMEM);
    a.register_with(0);
    EXPECT_NE(a.mr, nullptr);
}

TEST_F(FaultApart, routed) {
    Call call(a, b, true);
    call.establish();
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
    const End near(1);
    const End far(2);
    connect_by_hand(near, far);
    connect_by_hand(far, near);
    EXPECT_EQ(Work(near, far, IBV_WR_RDMA_WRITE).run(), IBV_WC_RETRY_EXC_ERR);
}

// The first query meets a busy administrator, the second a silent one. Paths have service levels.
TEST_F(FaultApart, sa_paths) {
    constexpr int kHeader = offsetof(umad_sa_packet, data);
    constexpr int kTable = kHeader + 5000 * sizeof(ibv_path_record);
    move_to_host(1);
    const int port = umad_open_port(a.context->device->name, 1);
    const int agent =
        umad_register(port, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, UMAD_RMPP_VERSION, nullptr);
    std::vector<char> buffer(umad_size() + kTable);
    auto& packet = *static_cast<umad_sa_packet*>(umad_get_mad(buffer.data()));
    auto* paths = reinterpret_cast<ibv_path_record*>(&buffer[umad_size() + kHeader]);
    int length = 0;
    const auto ask = [&] {
        packet = {};
        packet.mad_hdr = {
            1, UMAD_CLASS_SUBN_ADM, 2, UMAD_SA_METHOD_GET_TABLE, 0, 0, 0, htobe16(UMAD_SA_ATTR_PATH_REC), 0,
            0};
        packet.comp_mask = htobe64(1 << 5 | 1 << 12);  // the source's LID, and the number of paths
        paths->slid = htobe16(a.port().lid);
        paths->reversible_numpath = 1;
        umad_set_addr(buffer.data(), a.port().sm_lid, 1, 0, static_cast<int>(UMAD_QKEY));
        EXPECT_EQ(umad_send(port, agent, buffer.data(), length = sizeof packet, 100, 0), 0);
        return umad_recv(port, buffer.data(), &length, 1000);
    };
    EXPECT_EQ(ask(), agent);
    EXPECT_EQ(be16toh(packet.mad_hdr.status), UMAD_STATUS_BUSY);
    EXPECT_EQ(ask(), agent);
    EXPECT_EQ(umad_status(buffer.data()), ETIMEDOUT);
    EXPECT_EQ(ask(), -ENOSPC);
    ASSERT_EQ(length, kTable);
    EXPECT_EQ(umad_recv(port, buffer.data(), &length, 0), agent);
    EXPECT_EQ(be16toh(paths[4999].dlid), b.port().lid);
    EXPECT_NE(paths[4999].qosclass_sl, 0);
    EXPECT_EQ(count(1, "sa_path_records"), 5000U);
    EXPECT_EQ(umad_close_port(port), 0);
}

TEST(FaultAlone, closed_umad) { EXPECT_EQ(umad_open_port("simib0", 1), -EIO); }

TEST_F(FaultApart, leak) { EXPECT_NE(a.make_qp(), nullptr); }

}  // namespace
}  // namespace btl_rdma::sim::checks
