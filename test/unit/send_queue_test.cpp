#include "btl_rdma/verbs/send_queue.hpp"

#include <gtest/gtest.h>

#include "test/unit/recorded_queue_pair.hpp"

namespace btl_rdma {
namespace {

class Posting : public testing::Test {
  protected:
    void send() {
        WrBatch batch(queue);
        batch.send({}, SendQueue::Solicit::kNo);
        batch.ring_doorbell();
    }

    std::array<std::byte, 4096> bytes{};
    RecordedQueuePair device;
    SendQueue queue{device.made, SendQueue::kMaxDepth, 1};
};

TEST_F(Posting, ARequestThatIsSignalledForTheDriverFreesNothing) {
    queue.signal_from(4096);
    WrBatch batch(queue);
    batch.read({nullptr, 8192, 0}, {}, SendQueue::Signal::kAlways);
    batch.ring_doorbell();
    queue.post_unsignaled_send({bytes.data(), 4095, 0});
    queue.post_unsignaled_send({bytes.data(), 4096, 0});
    ASSERT_EQ(device.posted.size(), 3U);
    EXPECT_FALSE(device.posted[1].is_signaled);
    EXPECT_TRUE(device.posted[2].is_signaled);
    queue.note_completed(device.posted[2].id);
    EXPECT_FALSE(queue.take_completed());
    queue.note_completed(device.posted[0].id);
    EXPECT_TRUE(queue.take_completed());
}

TEST_F(Posting, ASendThatOvertakesAReadDoesNotCompleteIt) {
    for (std::size_t lap = 0; lap < SendQueue::kSignalSlots; ++lap) {
        device.posted.clear();
        const std::uint32_t slot_of_read = queue.next_signal_slot();
        WrBatch batch(queue);
        batch.read({}, {}, SendQueue::Signal::kAlways);
        batch.ring_doorbell();
        do send();
        while (!device.posted.back().is_signaled);
        queue.note_completed(device.posted.back().id);
        ASSERT_FALSE(queue.take_completed());
        queue.note_completed(device.posted.front().id);
        ASSERT_EQ(queue.take_completed(), slot_of_read);
        ASSERT_TRUE(queue.take_completed());
        ASSERT_EQ(queue.free_entries(), SendQueue::kMaxDepth);
    }
}

TEST_F(Posting, AnUrgentSendOf16BytesIsNotChainedToALoneWrite) {
    WrBatch batch(queue);
    batch.write({}, {});
    batch.send({nullptr, 16}, SendQueue::Solicit::kYes);
    batch.ring_doorbell();
    EXPECT_EQ(device.doorbells, 2);
}

TEST_F(Posting, UnsignaledWritesLeaveRoomForASignaledRequest) {
    for (std::uint32_t left = queue.unsignaled_budget(); left > 0; --left)
        ASSERT_TRUE(queue.post_unsignaled_write({bytes.data(), 64, 0}, {}));
    EXPECT_EQ(device.posted.size(), 83U);
    EXPECT_EQ(std::ranges::count(device.posted, true, &RecordedQueuePair::Request::is_signaled), 0);
    EXPECT_EQ(queue.unsignaled_budget(), 0U);
    send();
    EXPECT_TRUE(device.posted.back().is_signaled);
}

TEST_F(Posting, ABatchRingsOneDoorbell) {
    WrBatch batch(queue);
    for (int count = 0; count < 10; ++count) batch.write({}, {});
    EXPECT_TRUE(device.posted.empty());
    batch.ring_doorbell();
    EXPECT_EQ(device.posted.size(), 10U);
    EXPECT_EQ(device.doorbells, 1);
}

TEST_F(Posting, NothingIsPostedAfterARefusal) {
    device.refusal = ENOMEM;
    EXPECT_FALSE(queue.post_unsignaled_write({bytes.data(), 64, 0}, {}));
    device.refusal = 0;
    send();
    EXPECT_EQ(queue.post_errno(), ENOMEM);
    EXPECT_EQ(queue.unsignaled_budget(), 0U);
    EXPECT_TRUE(device.posted.empty());
}

}  // namespace
}  // namespace btl_rdma
