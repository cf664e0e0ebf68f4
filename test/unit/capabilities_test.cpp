#include "btl_rdma/verbs/capabilities.hpp"

#include <gtest/gtest.h>

namespace btl_rdma {
namespace {

// The defects, in the order of their declarations.
std::array<bool, 4> defects_of(ibv_transport_type transport, std::uint32_t vendor,
                               ibv_atomic_cap atomics = IBV_ATOMIC_HCA) {
    ibv_device_attr attributes{};
    attributes.vendor_id = vendor;
    attributes.atomic_cap = atomics;
    const Capabilities device = capabilities_of(transport, attributes);
    return {device.post_raises_sigpipe, device.connect_must_be_cancelled, device.lacks_solicited_events,
            device.read_may_end_short};
}

TEST(Capabilities, NoDevicePaysForAnothersDefect) {
    constexpr std::uint32_t kMellanox = 0x02c9, kChelsio = 0x1425;
    EXPECT_EQ(defects_of(IBV_TRANSPORT_IB, kMellanox), (std::array{false, false, false, false}));
    EXPECT_EQ(defects_of(IBV_TRANSPORT_IWARP, kChelsio), (std::array{false, false, false, false}));
    EXPECT_EQ(defects_of(IBV_TRANSPORT_IWARP, 0x626d74), (std::array{true, true, true, false}));
    EXPECT_EQ(defects_of(IBV_TRANSPORT_IB, 0xffffff), (std::array{false, false, false, true}));
    EXPECT_EQ(defects_of(IBV_TRANSPORT_IB, 0), (std::array{false, false, false, true}));
    EXPECT_EQ(defects_of(IBV_TRANSPORT_IB, 0, IBV_ATOMIC_NONE), (std::array{false, false, false, false}));
}

TEST(Capabilities, HardwareIsSparedWhatTheSoftDriversNeed) {
    ibv_device_attr attributes{};
    attributes.vendor_id = 0x8086;
    for (const ibv_transport_type transport : {IBV_TRANSPORT_IB, IBV_TRANSPORT_IWARP}) {
        const Capabilities device = capabilities_of(transport, attributes);
        EXPECT_TRUE(device.queues_excess_reads);
        EXPECT_FALSE(device.is_software || device.polls_singly || device.connection_manager_may_die);
    }
}

}  // namespace
}  // namespace btl_rdma
