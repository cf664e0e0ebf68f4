// The direct path beside the stock libmlx5, on the ConnectX model. Both get the same calls, on queues of the
// same shape, and must write the same WQEs and read the same out of the same CQEs.
#include <gtest/gtest.h>

#include <random>

#include "test/unit/looped_queue_pair.hpp"

namespace btl_rdma {
namespace {

using Signal = SendQueue::Signal;
using Octets = std::vector<std::uint8_t>;

constexpr std::uint64_t kReceiveId = 1U << 20;

class DirectPath : public testing::TestWithParam<Receives> {
  protected:
    template <class Action>
    void on_both(const Action& action) {
        action(provider);
        action(direct);
    }

    // What the adapter reads of the WQEs between two doorbell records. The queue pairs' numbers differ.
    static Octets wqes_of(LoopedQueuePair& side, std::uint16_t index, std::uint16_t end) {
        const mlx5::QpLayout layout = mlx5::layout_of(side.queue_pair.handle.get());
        const auto byte_at = [&](std::size_t offset) {
            const std::size_t place = index * mlx5::kBlockBytes + offset;
            return static_cast<std::uint8_t>(
                layout.send_queue[place % (layout.send_blocks * mlx5::kBlockBytes)]);
        };
        Octets all;
        while (index != end) {
            Octets wqe(byte_at(7) * mlx5::kSegmentBytes);
            for (std::size_t i = 0; i < wqe.size(); ++i) wqe[i] = byte_at(i);
            if (wqe.empty()) return {};
            EXPECT_EQ(static_cast<std::uint32_t>(wqe[4] << 16 | wqe[5] << 8 | wqe[6]),
                      side.queue_pair.handle->qp_num);
            std::fill_n(&wqe[4], 3, 0);
            index += (wqe.size() + mlx5::kBlockBytes - 1) / mlx5::kBlockBytes;
            const auto opcode = static_cast<mlx5::Opcode>(wqe[3]);
            const bool is_atomic = opcode == mlx5::Opcode::kFetchAdd || opcode == mlx5::Opcode::kCompareSwap;
            // None of these requests has immediate data, so libmlx5 may leave old bytes in that field.
            std::fill_n(&wqe[12], 4, 0);
            // An addition has nothing to compare with.
            if (opcode == mlx5::Opcode::kFetchAdd) std::fill_n(&wqe[40], 8, 0);
            const std::size_t data = opcode == mlx5::Opcode::kSend ? 16 : is_atomic ? 48 : 32;
            if ((wqe[data] & 0x80) != 0) wqe.resize(data + 4 + (wqe[data + 2] << 8 | wqe[data + 3]));
            all.insert(all.end(), wqe.begin(), wqe.end());
        }
        return all;
    }

    // `post` makes so many sends, and ends with a signalled request unless it makes exactly one.
    template <class Post>
    void compare(std::size_t sends, const Post& post) {
        std::vector<Octets> wqes;
        std::vector<std::vector<Found>> completions;
        std::vector<Octets> landed;
        on_both([&](LoopedQueuePair& side) {
            device.scramble(seed);
            for (std::size_t i = 0; i < sends; ++i)
                side.post_receive(kReceiveId + seed * 16 + i, device.inbox(i));
            const std::uint16_t before = side.send_record();
            post(side.sends);
            wqes.push_back(wqes_of(side, before, side.send_record()));
            completions.push_back(side.drain());
            landed.push_back(device.contents());
        });
        ++seed;
        ASSERT_FALSE(wqes[0].empty());
        ASSERT_EQ(wqes[1], wqes[0]);
        ASSERT_EQ(direct.send_record(), provider.send_record());
        ASSERT_EQ(completions[1], completions[0]);
        ASSERT_EQ(landed[1], landed[0]);
    }

    template <class Add>
    void compare_batch(std::size_t sends, const Add& add) {
        compare(sends, [&](SendQueue& queue) {
            WrBatch batch(queue);
            add(batch);
            batch.ring_doorbell();
        });
    }

    // The queued path has to signal now and then, as it does in the transport.
    template <class Post>
    void compare_unsignaled(std::size_t sends, const Post& post) {
        if (direct.sends.unsignaled_budget() == 0)
            compare_batch(
                0, [&](WrBatch& batch) { batch.write(device.source(1), device.target(), Signal::kAlways); });
        compare(sends, post);
    }

    // Has both sides decode the CQE of a send and that of its receive, after `change` has been at them.
    template <class Change>
    std::vector<Found> compare_decoding(std::uint32_t length, const Change& change) {
        std::vector<std::vector<Found>> completions;
        on_both([&](LoopedQueuePair& side) {
            side.post_receive(kReceiveId + seed, device.inbox(0));
            WrBatch batch(side.sends);
            batch.send(device.source(length), SendQueue::Solicit::kNo);
            batch.write(device.source(length), device.target(), Signal::kAlways);
            batch.ring_doorbell();
            for (mlx5::Cqe* cqe : side.unread_cqes(2)) change(*cqe);
            completions.push_back(side.drain());
        });
        ++seed;
        EXPECT_EQ(completions[1], completions[0]);
        EXPECT_EQ(completions[1].size(), 2U);
        return completions[1];
    }

    LoopDevice device;
    LoopedQueuePair provider{device, DataPath::kProvider, GetParam()};
    LoopedQueuePair direct{device, DataPath::kDirect, GetParam()};
    std::uint32_t seed = 1;
};

void set_kind(mlx5::Cqe& cqe, mlx5::Cqe::Kind kind) {
    cqe.kind_and_owner = static_cast<std::uint8_t>(kind) << 4 | (cqe.kind_and_owner & mlx5::Cqe::kOwner);
}

TEST_P(DirectPath, EveryRequestOfEverySize) {
    for (std::uint32_t length = 1; length <= LoopDevice::kLongest && !HasFailure();
         length += length < 330 ? 1 : 337) {
        SCOPED_TRACE(length);
        const LocalSpan source = device.source(length);
        compare_unsignaled(0,
                           [&](SendQueue& queue) { queue.post_unsignaled_write(source, device.target()); });
        compare_unsignaled(1, [&](SendQueue& queue) { queue.post_unsignaled_send(source); });
        for (const bool flag : {false, true}) {
            compare_batch(1, [&](WrBatch& batch) { batch.send(source, SendQueue::Solicit{flag}); });
            compare_batch(0, [&](WrBatch& batch) { batch.write(source, device.target(), Signal{flag}); });
            compare_batch(0, [&](WrBatch& batch) { batch.read(source, device.target(), Signal{flag}); });
        }
    }
}

TEST_P(DirectPath, Atomics) {
    for (const Signal signal : {Signal::kWhenDue, Signal::kAlways}) {
        const LocalSpan result = device.source(8);
        compare_batch(
            0, [&](WrBatch& batch) { batch.fetch_add(result, device.target(), 0x0102030405060708, signal); });
        for (const std::uint64_t miss : {0, 1}) {
            compare_batch(0, [&](WrBatch& batch) {
                batch.compare_swap(result, device.target(), device.target_word() + miss, 0x1112131415161718,
                                   signal);
            });
        }
    }
}

// A WQE of each length begins in each of the queue's last blocks, by both ways of posting.
TEST_P(DirectPath, EveryWrap) {
    const std::uint32_t blocks = mlx5::layout_of(direct.queue_pair.handle.get()).send_blocks;
    const auto skip_to = [&](std::uint32_t left) {
        while ((direct.send_record() + left) % blocks != 0 && !HasFailure())
            compare_batch(
                0, [&](WrBatch& batch) { batch.write(device.source(8), device.target(), Signal::kAlways); });
    };
    for (std::uint32_t left = 0; left <= 5; ++left) {
        for (const std::uint32_t length : {16, 64, 128, 192, 208, 256}) {
            SCOPED_TRACE(testing::Message() << length << " bytes, " << left << " blocks from the end");
            const LocalSpan source = device.source(length);
            skip_to(left);
            compare(0, [&](SendQueue& queue) { queue.post_unsignaled_write(source, device.target()); });
            skip_to(left);
            compare(1, [&](SendQueue& queue) { queue.post_unsignaled_send(source); });
        }
    }
}

TEST_P(DirectPath, ChainsUntilTheIndexHasWrapped) {
    std::mt19937 random(1);
    for (std::uint32_t blocks = 0; blocks < 0x10400 && !HasFailure();) {
        const std::uint16_t before = direct.send_record();
        std::array<std::uint32_t, 10> lengths{};
        std::ranges::generate(lengths, [&] { return 130 + random() % 90; });
        compare_batch(2, [&](WrBatch& batch) {
            for (std::size_t i = 0; i < 2; ++i)
                batch.send(device.source(lengths.at(i)), SendQueue::Solicit::kNo);
            for (const std::uint32_t length : lengths) batch.write(device.source(length), device.target());
            batch.read(device.inbox(3), device.target(), Signal::kAlways);
        });
        blocks += static_cast<std::uint16_t>(direct.send_record() - before);
    }
}

TEST_P(DirectPath, EverySyndrome) {
    using Kind = mlx5::Cqe::Kind;
    for (unsigned syndrome = 0; syndrome <= UINT8_MAX && !HasFailure(); ++syndrome) {
        SCOPED_TRACE(syndrome);
        const std::vector<Found> found = compare_decoding(100, [&](mlx5::Cqe& cqe) {
            set_kind(cqe, cqe.is_send() ? Kind::kSendError : Kind::kReceiveError);
            cqe.syndrome = syndrome;
        });
        for (const Found& one : found) EXPECT_NE(std::get<ibv_wc_status>(one), IBV_WC_SUCCESS);
    }
}

TEST_P(DirectPath, EveryKindOfReceive) {
    using Kind = mlx5::Cqe::Kind;
    for (const Kind kind : {Kind::kReceivedWriteWithImmediate, Kind::kReceived, Kind::kReceivedWithImmediate,
                            Kind::kReceivedWithInvalidate}) {
        const std::vector<Found> found = compare_decoding(100, [&](mlx5::Cqe& cqe) {
            if (!cqe.is_send()) set_kind(cqe, kind);
        });
        EXPECT_EQ(std::ranges::count(found, Found{kReceiveId + seed - 1, IBV_WC_SUCCESS, 100}), 1);
    }
}

TEST_P(DirectPath, AFlushReturnsEveryRequest) {
    std::vector<std::vector<Found>> completions;
    on_both([&](LoopedQueuePair& side) {
        for (std::size_t i = 0; i < 3; ++i) side.post_receive(kReceiveId + i, device.inbox(i));
        side.stop();
        side.sends.post_unsignaled_write(device.source(64), device.target());
        WrBatch batch(side.sends);
        batch.write(device.source(200), device.target(), Signal::kAlways);
        batch.read(device.source(8), device.target(), Signal::kAlways);
        batch.ring_doorbell();
        completions.push_back(side.drain());
    });
    EXPECT_EQ(completions[1], completions[0]);
    EXPECT_EQ(completions[1].size(), GetParam() == Receives::kShared ? 3U : 6U);
}

// libmlx5 cannot clean these up, and a later queue pair may get the same number.
TEST_P(DirectPath, OnlySharedBuffersOutliveTheirQueuePair) {
    direct.post_receive(kReceiveId, device.inbox(0));
    WrBatch batch(direct.sends);
    batch.send(device.source(100), SendQueue::Solicit::kNo);
    batch.write(device.source(100), device.target(), Signal::kAlways);
    batch.ring_doorbell();
    ASSERT_EQ(direct.unread_cqes(2).size(), 2U);
    direct.queue_pair.handle.reset();
    direct.queue_pair.direct.reset();
    Completion completion{};
    if (GetParam() == Receives::kShared) {
        ASSERT_TRUE(direct.completions.poll(completion));
        EXPECT_EQ(completion.id, kReceiveId);
        EXPECT_EQ(completion.qp_number, 0U);
    }
    EXPECT_FALSE(direct.completions.poll(completion));
}

INSTANTIATE_TEST_SUITE_P(Mlx5, DirectPath, testing::Values(Receives::kShared, Receives::kPrivate),
                         [](const auto& info) {
                             return info.param == Receives::kShared ? "Srq" : "PrivateRq";
                         });

}  // namespace
}  // namespace btl_rdma
