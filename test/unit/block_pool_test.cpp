#include "btl_rdma/matching/block_pool.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <vector>

namespace btl_rdma::matching {
namespace {

constexpr std::size_t kMiB = 1 << 20;

// Takes that many bytes in blocks of one size, and gives them back. Returns how many changed the pool's size.
std::size_t burst(BlockPool& pool, std::size_t size, std::size_t bytes) {
    std::vector<void*> blocks(bytes / size);
    std::size_t allocated = 0;
    for (void*& block : blocks) {
        const std::size_t before = pool.bytes();
        block = std::memset(pool.take(size), 1, size);
        if (pool.bytes() != before) ++allocated;
    }
    for (void* block : blocks) pool.give_back(block, size);
    return allocated;
}

TEST(BlockPool, KeepsAboutTheLargestBurstAndNotOneOfEachSize) {
    BlockPool pool;
    for (std::size_t size = 64; size <= kMiB / 8; size *= 2) {
        burst(pool, size, kMiB);
        EXPECT_LE(pool.bytes(), kMiB + BlockPool::kFreelyKeptBytes + kMiB / 8) << "after blocks of " << size;
    }
}

TEST(BlockPool, KeepsNoMoreOfAFloodThanItsLimit) {
    BlockPool pool;
    burst(pool, 4096, 2 * BlockPool::kMostBytes);
    EXPECT_NEAR(pool.bytes(), BlockPool::kMostBytes, 4096);
}

TEST(BlockPool, ReusesOtherSizesAfterAFloodHasFilledIt) {
    BlockPool pool;
    burst(pool, 4096, 2 * BlockPool::kMostBytes);
    EXPECT_GT(burst(pool, 1024, kMiB), 0U);
    burst(pool, 1024, kMiB);
    EXPECT_EQ(burst(pool, 1024, kMiB / 2), 0U);
}

TEST(BlockPool, ReusesBlocksWhileAFloodIsHeld) {
    BlockPool pool;
    void* const flood = pool.take(2 * BlockPool::kMostBytes);
    EXPECT_EQ(burst(pool, 128, 256), 2U);
    EXPECT_EQ(burst(pool, 128, 256), 0U);
    pool.give_back(flood, 2 * BlockPool::kMostBytes);
}

TEST(BlockPool, SettlesWithLargeBurstsOfOneSizeAmongSmallOnesOfOthers) {
    BlockPool pool;
    const auto round = [&pool] {
        std::size_t allocated = burst(pool, 1024, 4 * kMiB);
        for (const std::size_t size : {128, 2048, 32768}) allocated += burst(pool, size, 4 * size);
        return allocated;
    };
    EXPECT_GT(round(), 0U);
    round();
    EXPECT_EQ(round(), 0U);
}

}  // namespace
}  // namespace btl_rdma::matching
