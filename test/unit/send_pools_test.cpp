#include "btl_rdma/transport/queues/send_pools.hpp"

#include <gtest/gtest.h>

namespace btl_rdma {
namespace {

// Otherwise a process that can pin no more would wait for its peers' next tick.
TEST(SendPools, TheFragThatEmptiesAPoolAsksForAnAcknowledgement) {
    for (const std::size_t length : {kHeaderBytes, TxWindow::kRingPreferredBytes}) {
        const Fabric fabric;
        Memory memory(fabric, {.watch_with_userfaultfd = false, .limit = 256 * 1024});
        SendPools pools(memory);
        int taken = 0;
        bool has_last_asked = false;
        for (;; ++taken) {
            const bool is_inlined = pools.take_spare(length) != nullptr;
            if (!is_inlined && pools.take(length) == nullptr) break;
            has_last_asked = !is_inlined && pools.is_short();
            pools.on_tick();
            ASSERT_LT(taken, 10000);
        }
        EXPECT_GE(taken, 16);
        EXPECT_TRUE(has_last_asked) << length;
    }
}

}  // namespace
}  // namespace btl_rdma
