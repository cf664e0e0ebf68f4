// Discovery and registration on whatever devices are present.
#include <gtest/gtest.h>

#include <algorithm>

#include "btl_rdma/fabric/discovery.hpp"
#include "btl_rdma/fabric/pairing.hpp"
#include "btl_rdma/memory/memory.hpp"
#include "test/unit/mapped_buffer.hpp"

namespace btl_rdma {
namespace {

class Devices : public testing::Test {
  protected:
    void SetUp() override { ASSERT_FALSE(fabric.ports.empty()); }

    DiscoverySettings settings;
    Fabric fabric = discover(settings);
    Memory memory{fabric, {}};
    MappedBuffer buffer{4};
};

Gid gid_at(const Port& port, int index) {
    ibv_gid raw{};
    EXPECT_EQ(ibv_query_gid(port.device->context.get(), port.number, index, &raw), 0);
    return std::to_array(raw.raw);
}

TEST_F(Devices, PortsAgreeWithTheirTables) {
    for (const Port& port : fabric.ports) {
        EXPECT_EQ(&fabric.ports.at(port.index), &port);
        EXPECT_EQ(fabric.devices.at(port.device_index).get(), port.device);
        EXPECT_EQ(port.kind == PortKind::kIwarp, !port.device->capabilities.has_rnr_retry);
        EXPECT_EQ(port.kind == PortKind::kInfiniBand, port.lid != 0);
        EXPECT_GT(port.megabits_per_second, 0U);
        if (port.kind == PortKind::kInfiniBand) {
            EXPECT_EQ(gid_at(port, port.gid_index), port.gid);
            continue;
        }
        EXPECT_TRUE(port.addresses.at(0).is_v4());
        if (port.kind == PortKind::kRoce) {
            EXPECT_EQ(gid_at(port, port.bindings.at(0).gid_index), port.addresses[0].bytes);
        }
    }
}

TEST_F(Devices, EachPortCanBeNamed) {
    for (const Port& port : fabric.ports) {
        settings = {};
        settings.if_include = port.name();
        EXPECT_EQ(discover(settings).ports.size(), 1U);
        std::swap(settings.if_include, settings.if_exclude);
        EXPECT_EQ(discover(settings).ports.size(), fabric.ports.size() - 1);
        if (port.addresses.empty()) continue;
        settings = {};
        settings.if_include = port.bindings[0].interface;
        EXPECT_EQ(discover(settings).ports.at(0).addresses.at(0), port.addresses[0]);
    }
}

TEST_F(Devices, UnknownNameIsAnError) {
    settings.if_include = "absent0";
    EXPECT_THROW(discover(settings), ParameterError);
}

TEST_F(Devices, ObjectionSkipsThePortAndClosesItsDevice) {
    settings.objection = [](const Port&) { return "no connector"; };
    const Fabric none = discover(settings);
    EXPECT_TRUE(none.ports.empty() && none.devices.empty());
    EXPECT_EQ(none.skipped.back().reason, "no connector");
    EXPECT_EQ(none.skipped.back().cause, SkipCause::kNoConnector);
}

TEST_F(Devices, EachPortReachesItself) {
    const std::vector<PortDescription> published(fabric.ports.begin(), fabric.ports.end());
    EXPECT_EQ(pair_ports(fabric.ports, published, {.same_host = true}).size(), fabric.ports.size());
}

TEST_F(Devices, BlockIsZeroedAndHasKeysOnEveryDevice) {
    auto block = memory.allocate(10000, kRemoteWrite | kRemoteAtomic | kRelaxedOrder);
    ASSERT_NE(block, nullptr);
    EXPECT_EQ(std::count(block->data, block->data + block->size, std::byte{}), 10000);
    for (const auto& device : fabric.devices) EXPECT_NE(block->keys.local[device->index], 0U);
    block.reset();
    EXPECT_EQ(memory.counters().pinned_bytes, 0U);
}

TEST_F(Devices, ReadOnlyMemoryIsASourceButNoTarget) {
    const Keys* keys = memory.acquire(buffer.page(0), buffer.size(), kLocalWrite);
    ASSERT_NE(keys, nullptr);
    memory.release(keys);
    mprotect(buffer.page(0), buffer.size(), PROT_READ);
    keys = memory.acquire(buffer.page(0), buffer.size(), kRemoteRead);
    ASSERT_NE(keys, nullptr);
    memory.release(keys);
    EXPECT_EQ(memory.acquire(buffer.page(0), buffer.size(), kRemoteWrite), nullptr);
}

TEST_F(Devices, HoleCannotBePinned) {
    munmap(buffer.page(2), page_size());
    EXPECT_EQ(memory.acquire(buffer.page(0), buffer.size(), kRemoteRead), nullptr);
    EXPECT_EQ(memory.find(buffer.page(0), 1, kRemoteRead), nullptr);
    EXPECT_EQ(memory.counters().pinned_bytes, 0U);
}

TEST_F(Devices, ReadOnlyWindowIsReadByTheDevices) {
    ASSERT_EQ(mprotect(buffer.page(0), buffer.size(), PROT_READ), 0);
    ASSERT_EQ(memory.acquire(buffer.page(0), buffer.size(), kWindowAccess), nullptr);
    const Keys* keys = memory.open_window(buffer.page(0), buffer.size(), nullptr);
    ASSERT_NE(keys, nullptr);
    EXPECT_EQ(keys->window.served, kRemoteWrite);
    EXPECT_EQ(memory.counters().pinned_bytes, buffer.size());
    memory.close_window(keys);
}

}  // namespace
}  // namespace btl_rdma
