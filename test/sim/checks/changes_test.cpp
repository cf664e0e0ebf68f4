// Ports that change and devices that go. Each test needs a run of its own.
#include <utility>

#include "test/sim/checks/rig.hpp"

namespace btl_rdma::sim::checks {
namespace {

struct Change : Apart {
    // The connection made before the change gets nothing through, and one made after it does.
    void expect_change(const std::string& what, const std::vector<ibv_event_type>& events) {
        Call call(a, b);
        call.establish();
        EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
        run_command(std::string("change-port n2 ") + b.context->device->name + ":1 " + what);
        for (const ibv_event_type event : events) EXPECT_EQ(b.async_event().event_type, event);
        EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_RETRY_EXC_ERR);
        EXPECT_EQ(Work(b, a, IBV_WR_RDMA_WRITE).run(), IBV_WC_RETRY_EXC_ERR);
        a.remake_qp(0);
        b.remake_qp(0);
        Call again(a, b);
        again.establish();
        EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_SUCCESS);
    }
};
using Removal = Connected;

TEST_F(Change, lid) {
    const uint16_t before = b.port().lid;
    expect_change("lid", {IBV_EVENT_LID_CHANGE});
    EXPECT_NE(b.port().lid, before);
}

TEST_F(Change, gid) {
    ibv_gid_entry entry{};
    EXPECT_EQ(ibv_query_gid_ex(b.context, 1, 9, &entry, 0), 0);
    expect_change("gid", {IBV_EVENT_GID_CHANGE});
    EXPECT_EQ(ibv_query_gid_ex(b.context, 1, 9, &entry, 0), ENODATA);
}

TEST_F(Change, pkey) {
    expect_change("pkey", {IBV_EVENT_PKEY_CHANGE});
    EXPECT_EQ(ibv_get_pkey_index(b.context, 1, 0xffff), 1);
}

TEST_F(Change, sm) {
    const uint16_t before = a.port().sm_lid;
    expect_change("sm", {IBV_EVENT_SM_CHANGE, IBV_EVENT_CLIENT_REREGISTER});
    EXPECT_NE(a.port().sm_lid, before);
}

TEST_F(Removal, LeavesNothingThatWorks) {
    run_command("remove-device n2 simib0");
    EXPECT_EQ(b.async_event().event_type, IBV_EVENT_DEVICE_FATAL);
    for (int id = 0; id < 2; ++id) EXPECT_EQ(next_event(call.in).type, RDMA_CM_EVENT_DEVICE_REMOVAL);
    EXPECT_EQ(Work(a, b, IBV_WR_RDMA_WRITE).run(), IBV_WC_RETRY_EXC_ERR);
    EXPECT_EQ(Work(b, a, IBV_WR_RDMA_WRITE).post(), EIO);
    EXPECT_EQ(ibv_reg_mr(b.pd, b.memory, 1, 0), nullptr);
    EXPECT_EQ(errno, EIO);
    ibv_cq* cq = nullptr;
    void* user = nullptr;
    EXPECT_EQ(ibv_get_cq_event(b.channel, &cq, &user), -1);
    EXPECT_EQ(errno, EIO);
    EXPECT_TRUE(becomes_readable(b.channel->fd, 0));
    EXPECT_EQ(ibv_destroy_qp(std::exchange(b.qp, nullptr)), EIO);
    move_to_host(2);
    int devices = -1;
    ibv_free_device_list(ibv_get_device_list(&devices));
    EXPECT_EQ(devices, 0);
}

TEST(FaultAlone, broken_device) {
    ibv_device** devices = ibv_get_device_list(nullptr);
    ibv_context* context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    ibv_port_attr port{};
    ASSERT_EQ(ibv_query_port(context, 1, &port), 0);
    EXPECT_EQ(port.state, IBV_PORT_ACTIVE);
    EXPECT_EQ(ibv_create_cq(context, 1, nullptr, nullptr, 0), nullptr);
    ibv_close_device(context);
}

}  // namespace
}  // namespace btl_rdma::sim::checks
