// Transfers cut into stripes, over rails whose device the test plays.
#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "btl_rdma/transport/rma/read_mark.hpp"
#include "btl_rdma/transport/rma/transfer_queue.hpp"
#include "test/unit/recorded_queue_pair.hpp"

namespace btl_rdma {
namespace {

constexpr std::size_t kMiB = 1 << 20;
constexpr std::uint64_t kFenceAddress = 8;

struct PlayedRail {
    explicit PlayedRail(Rail::Traits traits) { rail.start(traits, {{}, {}, {kFenceAddress, 0}, {}}); }

    RecordedQueuePair device;
    Rail rail{device.made, SendQueue::kMaxDepth, 1};
    std::size_t executed = 0;
    std::size_t bytes_moved = 0;
};

class Stripes : public testing::Test {
  protected:
    PlayedRail& add_rail(Rail::Traits traits = {.capabilities = {}, .max_posted_reads = 16}) {
        traits.is_primary = rails.empty();
        return rails.emplace_back(traits);
    }
    void submit(TransferKind kind, std::size_t length) {
        local.assign(length, std::byte{1});
        remote.assign(length, std::byte{2});
        transfer = {.kind = kind,
                    .local = local.data(),
                    .local_keys = &keys,
                    .remote = reinterpret_cast<std::uintptr_t>(remote.data()),
                    .length = length};
        queue.enqueue(transfer);
        post();
    }
    void post() {
        std::vector<Rail*> secondaries;
        for (std::size_t index = 1; index < rails.size(); ++index) secondaries.push_back(&rails[index].rail);
        queue.post(rails.front().rail, secondaries, false);
    }
    // Does the oldest request, or all but its last bytes. False if there is none.
    bool execute(PlayedRail& played, std::size_t bytes_left_out = 0) {
        if (played.executed == played.device.posted.size()) return false;
        const RecordedQueuePair::Request request = played.device.posted[played.executed++];
        if (request.remote != kFenceAddress) {
            auto* here = reinterpret_cast<std::byte*>(request.local);
            auto* there = reinterpret_cast<std::byte*>(request.remote);
            const bool reads = request.opcode == IBV_WR_RDMA_READ;
            std::copy_n(reads ? there : here, request.length - bytes_left_out, reads ? here : there);
            played.bytes_moved += request.length;
        }
        if (request.is_signaled)
            played.rail.on_completion(request.id,
                                      [this](const Stripe& stripe) { queue.on_completed(stripe); });
        post();
        return true;
    }
    // What has been posted and not done is lost.
    bool stop(PlayedRail& played) {
        played.executed = played.device.posted.size();
        return queue.requeue(played.rail);
    }
    static std::vector<ibv_wr_opcode> opcodes(const PlayedRail& played) {
        std::vector<ibv_wr_opcode> all;
        all.reserve(played.device.posted.size());
        for (const auto& request : played.device.posted) all.push_back(request.opcode);
        return all;
    }

    bool has_finished_work = false;
    DeferredQueue<Transfer> finished{has_finished_work};
    TransferQueue queue{finished};
    std::deque<PlayedRail> rails;
    std::vector<std::byte> local, remote;
    Transfer transfer;
    Keys keys;
};

TEST_F(Stripes, ASmallTransferKeepsToThePrimaryConnection) {
    add_rail();
    add_rail();
    submit(TransferKind::kGet, kStripingBytes - 1);
    EXPECT_EQ(opcodes(rails[0]), std::vector{IBV_WR_RDMA_READ});
    EXPECT_TRUE(rails[1].device.posted.empty());
}

TEST_F(Stripes, EachRailGetsWhatItReallyCarries) {
    PlayedRail &fast = add_rail(), &slow = add_rail();
    submit(TransferKind::kGet, 64 * kMiB);
    for (int turn = 0; finished.empty(); ++turn)
        ASSERT_TRUE(execute(turn % 4 == 3 ? slow : fast) || execute(slow) || execute(fast));
    EXPECT_EQ(local, remote);
    EXPECT_EQ(fast.bytes_moved + slow.bytes_moved, 64 * kMiB);
    EXPECT_NEAR(static_cast<double>(fast.bytes_moved) / (64 * kMiB), 0.75, 0.05);
}

TEST_F(Stripes, UnequalRailsShareATransferOfAnySizeByTheirSpeeds) {
    PlayedRail& slow = add_rail({.capabilities = {}, .megabits_per_second = 100, .max_posted_reads = 16});
    PlayedRail& fast = add_rail({.capabilities = {}, .megabits_per_second = 400, .max_posted_reads = 16});
    PlayedRail& fallback = add_rail({.capabilities = {}, .megabits_per_second = 25, .max_posted_reads = 16});
    for (const std::size_t length : {kMiB / 4, kMiB / 2, kMiB, 3 * kMiB + 1, 4 * kMiB, 50 * kMiB}) {
        fast.bytes_moved = 0;
        submit(TransferKind::kGet, length);
        while (finished.empty()) ASSERT_TRUE(execute(fast) + execute(slow) > 0);
        finished.pop();
        EXPECT_EQ(local, remote);
        EXPECT_NEAR(static_cast<double>(fast.bytes_moved) / length, 0.8, 0.02) << length;
    }
    EXPECT_TRUE(fallback.device.posted.empty());
}

TEST_F(Stripes, ATransferTakesOnlyRailsWithKeysAndIsHandedBackIfThereIsNone) {
    add_rail();
    add_rail({.capabilities = {}, .local_device = 1, .max_posted_reads = 16});
    keys.local[0] = kNoKey;
    submit(TransferKind::kGet, 4096);
    EXPECT_TRUE(rails[0].device.posted.empty());
    EXPECT_EQ(opcodes(rails[1]), std::vector{IBV_WR_RDMA_READ});
    keys.local[1] = kNoKey;
    EXPECT_EQ(queue.take_keyless(), nullptr);
    stop(rails[1]);
    post();
    EXPECT_EQ(queue.take_keyless(), &transfer);
    EXPECT_EQ(transfer.bytes_posted, 0U);
}

TEST_F(Stripes, AWriteIsFencedUnlessItsCompletionShowsThatItHasLanded) {
    add_rail();
    add_rail();
    submit(TransferKind::kPut, kStripingBytes);
    EXPECT_EQ(opcodes(rails[0]), std::vector{IBV_WR_RDMA_WRITE});
    EXPECT_EQ(opcodes(rails[1]), (std::vector{IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}));
    execute(rails[0]);
    execute(rails[1]);
    EXPECT_TRUE(finished.empty());
    execute(rails[1]);
    EXPECT_EQ(finished.front(), &transfer);
}

TEST_F(Stripes, NoMoreReadsArePostedThanTheRailAllows) {
    add_rail({.capabilities = capabilities_of(IBV_TRANSPORT_IWARP, {}), .max_posted_reads = 3})
        .rail.post_keepalive();
    submit(TransferKind::kPut, 8 * kMiB);
    EXPECT_EQ(std::ranges::count(opcodes(rails[0]), IBV_WR_RDMA_READ), 3);
    while (execute(rails[0])) continue;
    EXPECT_EQ(finished.front(), &transfer);
    EXPECT_FALSE(rails[0].rail.has_keepalive_in_flight());
}

TEST_F(Stripes, AReadThatEndsShortIsRedone) {
    add_rail({.capabilities = {.read_may_end_short = true}, .max_posted_reads = 16});
    submit(TransferKind::kGet, 4096);
    execute(rails[0], kLeastMtuBytes);
    EXPECT_TRUE(finished.empty());
    while (execute(rails[0])) continue;
    EXPECT_EQ(opcodes(rails[0]), (std::vector{IBV_WR_RDMA_READ, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE}));
    EXPECT_EQ(finished.front(), &transfer);
    EXPECT_EQ(local, remote);
}

TEST_F(Stripes, ADeviceWithoutThatDefectGetsNoMark) {
    add_rail();
    submit(TransferKind::kGet, 4096);
    EXPECT_EQ(local, std::vector(4096, std::byte{1}));
}

TEST_F(Stripes, AnAtomicThatWasInFlightIsNeverPostedAgain) {
    add_rail();
    submit(TransferKind::kFetchAdd, 8);
    EXPECT_TRUE(rails[0].rail.has_atomic_in_flight());
    EXPECT_FALSE(stop(rails[0]));
    post();
    EXPECT_EQ(opcodes(rails[0]), std::vector{IBV_WR_ATOMIC_FETCH_AND_ADD});
    EXPECT_TRUE(finished.empty());
    queue.fail_all();
    EXPECT_EQ(finished.front(), &transfer);
    EXPECT_TRUE(transfer.failed);
}

TEST_F(Stripes, EveryByteArrivesAndTheTransferFinishesOnceWhateverIsLost) {
    for (int count = 0; count < 3; ++count) add_rail();
    std::mt19937 random(1);
    for (int round = 0; round < 60; ++round) {
        submit(round % 2 == 0 ? TransferKind::kGet : TransferKind::kPut, 1 + random() % (4 * kMiB));
        for (int losses = 0; finished.empty();) {
            PlayedRail& played = rails[random() % rails.size()];
            if (random() % 8 != 0 || ++losses > 10) {
                execute(played);
            } else {
                ASSERT_TRUE(stop(played));
                post();
            }
        }
        ASSERT_EQ(&finished.pop(), &transfer);
        ASSERT_TRUE(finished.empty() && !queue.has_waiting() && !queue.has_stripes_in_flight());
        ASSERT_TRUE(local == remote) << "round " << round;
    }
}

}  // namespace
}  // namespace btl_rdma
