// The registration cache's bookkeeping, on a fabric with no devices.
#include <gtest/gtest.h>

#include <random>
#include <set>
#include <thread>

#include "btl_rdma/memory/cache.hpp"
#include "btl_rdma/memory/lock_limit.hpp"

namespace btl_rdma {
namespace {

const std::size_t kPage = page_size();

// With no device and no watch, addresses need not be mapped.
const std::byte* page(std::size_t index) {
    return reinterpret_cast<const std::byte*>((0x10000 + index) * kPage);
}

class Cache : public testing::Test {
  protected:
    void start(MemorySettings settings) {
        settings.watch_with_userfaultfd = false;
        memory = std::make_unique<Memory>(fabric, settings);
    }
    void SetUp() override { start({.limit = 64 * kPage}); }

    const Keys* acquire(std::size_t first, std::size_t pages, unsigned access = kRemoteRead) {
        return memory->acquire(page(first), pages * kPage, access);
    }
    bool let_go(const Keys* keys) {
        if (keys != nullptr) memory->release(keys);
        return keys != nullptr;
    }
    bool use(std::size_t first, std::size_t pages, unsigned access = kRemoteRead) {
        return let_go(acquire(first, pages, access));
    }
    bool has(std::size_t first, std::size_t pages, unsigned access = kRemoteRead) {
        return let_go(memory->find(page(first), pages * kPage, access));
    }
    std::size_t pinned_pages() { return memory->counters().pinned_bytes / kPage; }

    Fabric fabric;
    std::unique_ptr<Memory> memory;
};

TEST_F(Cache, ServesAnyPartOfWhatItHolds) {
    EXPECT_FALSE(has(4, 4));
    EXPECT_TRUE(let_go(memory->acquire(page(4) + 1, 3 * kPage, kRemoteRead)));
    EXPECT_TRUE(has(4, 4));
    EXPECT_TRUE(has(6, 1, kLocalRead));
    EXPECT_FALSE(has(4, 5));
    EXPECT_FALSE(has(3, 2));
    EXPECT_EQ(memory->counters().cache_hits, 2U);
    EXPECT_EQ(memory->counters().cache_misses, 1U);
    EXPECT_EQ(pinned_pages(), 4U);
}

TEST_F(Cache, EmptyRangePinsNothingAndAbsurdOneFails) {
    EXPECT_TRUE(let_go(memory->acquire(nullptr, 0, kRemoteWrite)));
    EXPECT_FALSE(let_go(memory->acquire(page(0), SIZE_MAX, kRemoteWrite)));
    EXPECT_EQ(memory->allocate(SIZE_MAX, kLocalWrite), nullptr);
    EXPECT_EQ(pinned_pages(), 0U);
}

TEST_F(Cache, BufferSentAndReceivedIsPinnedOnce) {
    use(0, 4, kRemoteRead);
    EXPECT_FALSE(has(0, 4, kReadSink));
    use(0, 4, kReadSink);
    EXPECT_TRUE(has(0, 4, kRemoteRead));
    EXPECT_FALSE(has(0, 4, kRemoteWrite));
    EXPECT_EQ(pinned_pages(), 4U);
}

TEST_F(Cache, RightsDoNotSpreadToOtherPages) {
    use(0, 2, kRemoteWrite);
    use(0, 4, kRemoteRead);
    EXPECT_FALSE(has(0, 4, kRemoteWrite));
    EXPECT_TRUE(has(0, 2, kRemoteWrite));
}

TEST_F(Cache, RelaxedOrderNeverServesThoseWhoNeedOrder) {
    use(0, 1, kRemoteWrite | kRelaxedOrder);
    use(1, 1, kRemoteWrite);
    EXPECT_FALSE(has(0, 1, kRemoteWrite));
    EXPECT_TRUE(has(1, 1, kRemoteWrite | kRelaxedOrder));
}

TEST_F(Cache, WholeBufferReplacesItsPieces) {
    for (std::size_t first = 0; first < 40; first += 10)
        let_go(memory->acquire(page(first) + 8, 10 * kPage, kRemoteRead));
    const Keys* in_flight = acquire(31, 2);
    use(100, 4);
    EXPECT_TRUE(use(0, 41));
    let_go(in_flight);
    EXPECT_EQ(pinned_pages(), 41U + 4U);
    EXPECT_TRUE(has(0, 41) && has(10, 10) && has(100, 4));
}

TEST_F(Cache, EvictsTheLeastRecentlyUsed) {
    for (const std::size_t first : {0, 100, 200, 0, 300}) use(first, 20);
    EXPECT_FALSE(has(100, 20));
    EXPECT_TRUE(has(0, 20) && has(200, 20) && has(300, 20));
    EXPECT_EQ(memory->counters().peak_pinned_bytes, 60 * kPage);
}

TEST_F(Cache, EvictsNothingHeldAndNothingInVain) {
    const Keys* held = acquire(0, 40);
    use(100, 10);
    EXPECT_FALSE(use(200, 30));
    EXPECT_FALSE(use(200, 1000));
    EXPECT_TRUE(has(100, 10));
    let_go(held);
    EXPECT_TRUE(use(200, 30));
}

TEST_F(Cache, BlocksEvictBuffersAndKeepAShareOfTheBudget) {
    EXPECT_FALSE(use(0, 61));
    const Keys* held = acquire(0, 60);
    const auto small = memory->allocate(4 * kPage, kLocalWrite);
    EXPECT_NE(small, nullptr);
    EXPECT_EQ(memory->allocate(1, kLocalWrite), nullptr);
    let_go(held);
    EXPECT_NE(memory->allocate(60 * kPage, kLocalWrite), nullptr);
    EXPECT_EQ(pinned_pages(), 4U);
}

TEST_F(Cache, NumberOfEntriesIsBounded) {
    start({.limit = kUnlimited});
    const std::size_t most = std::min(RegistrationCache::kMaxEntries, memory->budget() / kPage);
    for (std::size_t i = 0; i < most + 10; ++i) ASSERT_TRUE(use(i, 1));
    EXPECT_LE(pinned_pages(), most);
    EXPECT_FALSE(has(0, 1));
    EXPECT_TRUE(has(most / 2, 1));
}

TEST_F(Cache, UnmappingOneByteDropsEveryEntryOnIt) {
    use(0, 4);
    use(3, 4);
    use(4, 4);
    memory->note_unmapped(page(4) - 1, 1);
    EXPECT_FALSE(has(0, 1));
    EXPECT_FALSE(has(3, 2));
    EXPECT_EQ(pinned_pages(), 4U);
}

TEST_F(Cache, UnmappedEntryLastsUntilReleased) {
    const Keys* old = acquire(0, 4);
    memory->note_unmapped(page(0), kPage);
    const Keys* fresh = acquire(0, 4);
    EXPECT_NE(old, fresh);
    EXPECT_EQ(pinned_pages(), 8U);
    let_go(old);
    let_go(fresh);
    EXPECT_EQ(pinned_pages(), 4U);
}

TEST_F(Cache, FullLogLosesNothing) {
    use(0, 1);
    use(1, 1);
    for (std::size_t i = 0; i < UnmapLog::kCapacity; ++i) memory->note_unmapped(page(0), kPage);
    memory->note_unmapped(page(1), kPage);
    memory->collect();
    EXPECT_EQ(pinned_pages(), 0U);
}

TEST_F(Cache, UnrelatedUnmappingDoesNotFillTheLog) {
    use(0, 1);
    for (std::size_t i = 0; i < 10 * UnmapLog::kCapacity; ++i) memory->note_unmapped(page(1000), kPage);
    EXPECT_TRUE(has(0, 1));
}

TEST_F(Cache, SwitchedOffKeepsNothing) {
    start({.cache = false, .limit = 64 * kPage});
    const Keys* held = acquire(0, 4);
    EXPECT_FALSE(has(0, 4));
    EXPECT_TRUE(let_go(held));
    EXPECT_EQ(pinned_pages(), 0U);
}

TEST_F(Cache, NothingButEssentialBlocksTakesTheReserve) {
    memory->reserve(16 * kPage);
    EXPECT_FALSE(use(0, 45));
    EXPECT_TRUE(memory->take_shortage());
    const Keys* held = acquire(0, 44);
    ASSERT_NE(held, nullptr);
    const auto optional = memory->allocate(4 * kPage, kLocalRead);
    EXPECT_NE(optional, nullptr);
    EXPECT_EQ(memory->allocate(kPage, kLocalRead), nullptr);
    EXPECT_NE(memory->allocate(16 * kPage, kLocalRead, Claim::kEssential), nullptr);
    let_go(held);
}

TEST_F(Cache, ThreadsNeverFindWhatTheyHaveUnmapped) {
    start({.threaded = true, .limit = 24 * kPage});
    std::vector<std::jthread> threads;
    for (std::size_t own = 4; own <= 16; own += 4) {
        threads.emplace_back([this, own] {
            for (int round = 0; round < 5000; ++round) {
                ASSERT_TRUE(use(0, 2) && use(own, 1 + round % 4));
                memory->note_unmapped(page(own), kPage);
                ASSERT_FALSE(has(own, 1));
            }
        });
    }
    threads.clear();
    EXPECT_EQ(memory->counters().cache_hits + memory->counters().cache_misses, 4U * 5000 * 2);
    memory->note_unmapped(nullptr, SIZE_MAX);
    memory->collect();
    EXPECT_EQ(pinned_pages(), 0U);
}

TEST(RangeIndex, FindsExactlyTheOverlaps) {
    struct Item {
        AddressRange range;
    };
    std::mt19937 random(1);
    const auto any_range = [&] {
        const std::uintptr_t begin = random() % 5000;
        return AddressRange{begin, begin + 1 + random() % (1U << random() % 12)};
    };
    std::vector<Item> items(200);
    RangeIndex<Item> index;
    for (std::size_t round = 0; round < 2000; ++round) {
        Item& replaced = items[round % items.size()];
        index.erase(&replaced);
        replaced.range = any_range();
        index.insert(&replaced);
        const AddressRange wanted = any_range();
        std::multiset<const Item*> expected, found;
        for (const Item& item : items) {
            if (item.range.overlaps(wanted)) expected.insert(&item);
        }
        index.for_each(wanted, [&](const Item& item) { found.insert(&item); });
        ASSERT_EQ(found, expected);
    }
}

TEST(LockLimit, BudgetSharesTheLimitAmongDevicesAndQueues) {
    EXPECT_EQ(budget_within(8 << 20, 1), 7U << 20);
    EXPECT_EQ(budget_within(8 << 20, 2), 7U << 19);
    EXPECT_EQ(budget_within(kUnlimited, 2), kUnlimited);
    for (std::size_t bytes = 1; bytes < 1 << 30; bytes = bytes * 3 + 1)
        EXPECT_GE(budget_within(limit_for_budget(bytes, 3), 3), bytes);
}

TEST(Regions, AskOnlyForTheAccessNeeded) {
    Device device;
    EXPECT_EQ(verbs_access(device, kLocalRead), 0U);
    EXPECT_EQ(verbs_access(device, kRemoteRead), IBV_ACCESS_REMOTE_READ);
    EXPECT_EQ(verbs_access(device, kReadSink), IBV_ACCESS_LOCAL_WRITE);
    EXPECT_EQ(verbs_access(device, kRemoteAtomic), IBV_ACCESS_LOCAL_WRITE);
    device.capabilities = capabilities_of(IBV_TRANSPORT_IWARP, device.limits);
    device.limits.atomic_cap = IBV_ATOMIC_HCA;
    EXPECT_EQ(verbs_access(device, kReadSink), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    EXPECT_EQ(verbs_access(device, kRemoteAtomic), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
    EXPECT_EQ(verbs_access(device, kRelaxedOrder), IBV_ACCESS_RELAXED_ORDERING);
}

}  // namespace
}  // namespace btl_rdma
