// The rails of transfers with GPU memory, between hosts with four devices of one port each.
#include "btl_rdma/transport/endpoint/gpu_rails.hpp"

#include <gtest/gtest.h>

#include <deque>

#include "btl_rdma/transport/rma/transfer_queue.hpp"
#include "test/unit/recorded_queue_pair.hpp"

namespace btl_rdma {
namespace {

constexpr std::uint8_t kDevices = 4;
constexpr std::uint32_t kFast = 400'000;

class GpuRailChoice : public testing::Test {
  protected:
    struct PlayedRail {
        RecordedQueuePair device;
        Rail rail{device.made, SendQueue::kMaxDepth, 1};
    };

    GpuRailChoice() {
        auto modex = std::make_shared<ModexEntry>();
        for (std::uint8_t index = 0; index < kDevices; ++index) {
            modex->ports.emplace_back().device_index = index;
            add_route(index, index).is_rail = true;
        }
        routes.modex = modex;
        connect(0, 0);
    }
    Route& add_route(std::uint8_t local, std::uint8_t remote) {
        return routes.routes.emplace_back(Route{
            .local_port = local, .remote_port = remote, .local_device = local, .megabits_per_second = kFast});
    }
    PlayedRail& connect(std::uint8_t local, std::uint8_t remote) {
        PlayedRail& made = played.emplace_back();
        made.rail.start({.capabilities = {},
                         .local_device = local,
                         .remote_device = remote,
                         .megabits_per_second = kFast,
                         .max_posted_reads = 16},
                        {});
        rails.push_back(&made.rail);
        gpu_rails.note_started(local, remote);
        return made;
    }
    // Each end has keys on `devices`, and is GPU memory unless `nearest` is 0.
    static void describe(Keys& end, DeviceSet devices, DeviceSet nearest) {
        for (std::size_t index = 0; index < kMaxDevices; ++index)
            end.remote[index] = end.local[index] = (devices & only_device(index)) != 0 ? 1 : kNoKey;
        end.window.slot = 1;
        if (nearest != 0) end.window.set_nearest_to_gpu(nearest);
    }
    void set_remote(DeviceSet devices, DeviceSet nearest) {
        Keys remote;
        describe(remote, devices, nearest);
        transfer.remote_keys = remote.remote;
        transfer.window = remote.window;
    }
    DeviceSet plan(DeviceSet nearest) {
        const DeviceSet devices = gpu_rails.plan(routes, rails, transfer, nearest);
        describe(keys, devices, nearest);
        return devices;
    }
    GpuRails::Choice choose(Clock::duration later = {}) {
        return gpu_rails.choose(routes, rails, transfer, Clock::time_point() + later);
    }

    PeerRoutes routes;
    std::deque<PlayedRail> played;
    std::vector<Rail*> rails;
    GpuRails gpu_rails;
    Keys keys;
    Transfer transfer{
        .kind = TransferKind::kGet, .is_for_gpu = true, .local_keys = &keys, .length = 64 << 10};
};

TEST_F(GpuRailChoice, WaitsForTheRailBetweenTheGpusAndWantsNoOther) {
    set_remote(only_device(2), only_device(2));
    EXPECT_EQ(plan(only_device(2)), only_device(2));
    EXPECT_TRUE(choose().has_to_wait);
    for (const Route& route : routes.routes) EXPECT_EQ(gpu_rails.wants(route), route.local_port == 2);
    const Rail* const best = &connect(2, 2).rail;
    const GpuRails::Choice choice = choose();
    ASSERT_EQ(choice.rails.size(), 1U);
    EXPECT_EQ(choice.rails.front(), best);
    EXPECT_FALSE(choice.wants_more);
}

TEST_F(GpuRailChoice, TheEndThatIsReadKeepsItsDevice) {
    set_remote(kAllDevices, only_device(3));
    EXPECT_EQ(plan(only_device(1)), only_device(3));
    transfer.kind = TransferKind::kPut;
    EXPECT_EQ(plan(only_device(1)), only_device(1));
}

TEST_F(GpuRailChoice, ARouteThatNeverConnectsIsGivenUp) {
    const Route crossing = add_route(1, 3);
    set_remote(only_device(3), only_device(3));
    EXPECT_EQ(plan(only_device(1)), only_device(1));
    EXPECT_TRUE(choose().has_to_wait);
    EXPECT_TRUE(choose(GpuRails::kPatience).has_to_wait);
    EXPECT_FALSE(gpu_rails.is_unreachable(crossing));
    choose(2 * GpuRails::kPatience);
    EXPECT_FALSE(choose(2 * GpuRails::kPatience).has_to_wait);
    EXPECT_EQ(plan(only_device(1)), only_device(3));
    connect(1, 3);
    EXPECT_EQ(plan(only_device(1)), only_device(1));
}

TEST_F(GpuRailChoice, ADeadDeviceCostsOneWaitAndComesBackWithAllItsRoutes) {
    std::vector<Route> crossing;
    for (const std::uint8_t remote : {0, 2, 3}) crossing.push_back(add_route(1, remote));
    set_remote(kAllDevices, only_device(3));
    EXPECT_EQ(plan(only_device(1)), only_device(1));
    choose();
    int polls = 0;
    while (choose(2 * GpuRails::kPatience).has_to_wait) ASSERT_LT(++polls, 4);
    EXPECT_NE(plan(only_device(1)), only_device(1));
    connect(1, 1);
    for (const Route& route : crossing) EXPECT_FALSE(gpu_rails.is_unreachable(route));
}

TEST_F(GpuRailChoice, ANearDeviceThatIsMuchSlowerLoses) {
    routes.routes[2].megabits_per_second = 1000;
    set_remote(kAllDevices, 0);
    EXPECT_EQ(plan(only_device(2)), only_device(0));
}

TEST_F(GpuRailChoice, OnlyALargeTransferTakesAllNearDevices) {
    const DeviceSet pair = only_device(2) | only_device(3);
    set_remote(pair, pair);
    EXPECT_EQ(plan(pair), only_device(2));
    transfer.length = kStripingBytes;
    EXPECT_EQ(plan(pair), pair);
}

TEST_F(GpuRailChoice, AKeyThatWouldHelpIsAskedForOnce) {
    set_remote(only_device(0), 0);
    EXPECT_EQ(plan(only_device(2)), only_device(0));
    ASSERT_EQ(gpu_rails.key_to_ask_for(), 2);
    gpu_rails.note_asked(2);
    plan(only_device(2));
    EXPECT_EQ(gpu_rails.key_to_ask_for(), std::nullopt);
}

TEST_F(GpuRailChoice, APutEndsWithAReadOfItsLastByte) {
    bool is_due = false;
    DeferredQueue<Transfer> finished(is_due);
    TransferQueue queue(finished);
    set_remote(only_device(0), only_device(0));
    transfer.kind = TransferKind::kPut;
    transfer.remote = 1000;
    plan(only_device(0));
    queue.enqueue(transfer);
    ASSERT_TRUE(queue.post(*rails.front(), {}, false));
    ASSERT_TRUE(queue.post_first_on(choose().rails));
    const auto& posted = played.front().device.posted;
    ASSERT_EQ(posted.size(), 2U);
    EXPECT_FALSE(posted[0].is_signaled);
    EXPECT_EQ(posted[1].opcode, IBV_WR_RDMA_READ);
    EXPECT_EQ(posted[1].remote, transfer.remote + transfer.length - 1);
    EXPECT_TRUE(posted[1].is_signaled);
}

}  // namespace
}  // namespace btl_rdma
