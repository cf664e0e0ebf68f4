// A shared receive queue over a device that the test plays, and the pools behind it.
#include "btl_rdma/transport/queues/receive_queue.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

namespace btl_rdma {
namespace {

using Stock = ReceiveQueue::Stock;
constexpr std::uint32_t kStock = 64;

class SharedReceiveBuffers : public testing::Test {
  protected:
    void SetUp() override {
        posted.clear();
        context.ops.post_srq_recv = [](ibv_srq* /*queue*/, ibv_recv_wr* request, ibv_recv_wr** /*refused*/) {
            for (; request != nullptr; request = request->next)
                posted.push_back(reinterpret_cast<Frag*>(request->wr_id));
            return 0;
        };
        verbs_queue.context = &context;
        ASSERT_TRUE(queue.reserve(Stock::kBasic, kStock));
    }

    // A frag from the connection with that tag begins to land.
    static Frag* take(std::uint16_t tag) {
        Frag* frag = posted.front();
        posted.pop_front();
        if (tag != kNoConnectionTag) frag->header().seal = seal_of_tag(tag);
        return frag;
    }
    void receive(std::uint32_t count, std::uint16_t tag = 1) {
        for (; count > 0; --count) {
            ASSERT_FALSE(posted.empty());
            ASSERT_TRUE(queue.recycle(take(tag)));
        }
    }
    std::uint64_t pinned() const { return memory.counters().pinned_bytes; }

    static inline std::deque<Frag*> posted;
    ibv_context context{};
    ibv_srq verbs_queue{};
    Fabric fabric;
    Memory memory{fabric, {.watch_with_userfaultfd = false, .limit = {}}};
    ReceivePools pools{{memory, {kFragBytes, 16, kLocalWrite, Claim::kEssential, 0}},
                       {memory, {kFragBytes, 16, kLocalWrite, Claim::kOptional, 0}}};
    ReceiveQueue queue{pools, 0, {&verbs_queue, nullptr}, 1023};
};

TEST_F(SharedReceiveBuffers, BreaksCostNoMemoryAndNoStock) {
    const std::uint64_t at_start = pinned();
    for (int breaks = 0; breaks < 3000; ++breaks) {
        receive(5);
        if (breaks % 2 == 0) take(1);
        queue.recover_from(1);
        ASSERT_EQ(posted.size(), kStock);
    }
    EXPECT_EQ(pinned(), at_start);
}

TEST_F(SharedReceiveBuffers, OneThatAnotherConnectionFillsIsLeftAlone) {
    Frag* const filling = take(2);
    receive(10 * kStock);
    queue.recover_from(1);
    EXPECT_EQ(std::ranges::count(posted, filling), 0);
    EXPECT_EQ(filling->header().seal, seal_of_tag(2));

    ASSERT_TRUE(queue.recycle(filling));
    queue.recover_from(1);
    receive(2 * kStock);
    queue.recover_from(1);
    EXPECT_EQ(posted.size(), kStock);
}

TEST_F(SharedReceiveBuffers, ThoseKeptComeOutOfTheSlack) {
    receive(5);
    std::vector<Frag*> kept;
    while (queue.keep(*kept.emplace_back(take(1)))) ASSERT_GT(posted.size(), kStock - ReceiveQueue::kBatch);
    ASSERT_TRUE(queue.recycle(kept.back()));
    kept.pop_back();
    EXPECT_EQ(kept.size(), ReceiveQueue::kBatch - 1);
    for (std::uint32_t i = 0; i < 2 * kStock; ++i) {
        receive(1);
        queue.recover_from(1);
        ASSERT_EQ(posted.size() + kept.size(), kStock);
    }
    for (Frag* frag : kept) queue.end_keeping(*frag);
    receive(1);
    EXPECT_EQ(posted.size(), kStock);
}

TEST_F(SharedReceiveBuffers, ThoseLostWithoutATraceAreMadeUpFor) {
    for (std::uint32_t breaks = 0; breaks < 2 * kStock; ++breaks) {
        take(kNoConnectionTag);
        queue.recover_from(1);
        receive(500);
    }
    queue.recover_from(1);
    EXPECT_EQ(posted.size(), kStock);
}

TEST_F(SharedReceiveBuffers, LentOnesAreUnpinnedOnceTheyHaveCompleted) {
    const std::uint64_t at_start = pinned();
    ASSERT_TRUE(queue.reserve(Stock::kLent, 78));
    receive(1000);
    queue.unreserve(Stock::kLent, 78);
    pools.lent.trim();
    EXPECT_TRUE(queue.unreserved_loans() > 0 && pinned() > at_start);
    receive(2 * (kStock + 78));
    pools.lent.trim();
    EXPECT_EQ(queue.unreserved_loans(), 0U);
    EXPECT_EQ(pinned(), at_start);
    EXPECT_GT(posted.size(), kStock - ReceiveQueue::kBatch);
}

}  // namespace
}  // namespace btl_rdma
