#include "btl_rdma/transport/send_queue.hpp"

#include <gtest/gtest.h>

namespace btl_rdma {
namespace {

std::vector<std::uint64_t> signalled;

int record_posts(ibv_qp* /*queue_pair*/, ibv_send_wr* request, ibv_send_wr** /*refused*/) {
    for (; request != nullptr; request = request->next) {
        if ((request->send_flags & IBV_SEND_SIGNALED) != 0) signalled.push_back(request->wr_id);
    }
    return 0;
}

TEST(SendQueue, ASendThatOvertakesAReadDoesNotCompleteIt) {
    ibv_context context{};
    context.ops.post_send = record_posts;
    ibv_qp queue_pair{};
    queue_pair.context = &context;
    FittedQueuePair fitted{QueuePair(&queue_pair)};
    SendQueue queue(fitted, SendQueue::kMaxDepth, 1);
    std::ignore = fitted.handle.release();

    Transfer get;
    for (std::size_t lap = 0; lap < SendQueue::kPlaces; ++lap) {
        signalled.clear();
        SendQueue::Chain(queue).add(IBV_WR_RDMA_READ, {}, {}, {&get, lap, 100});
        while (signalled.size() < 2) SendQueue::Chain(queue).add(IBV_WR_SEND, {}, {});
        queue.note_completed(signalled[1]);
        ASSERT_FALSE(queue.take_completed());
        ASSERT_EQ(queue.stripes_in_flight(), 1);
        queue.note_completed(signalled[0]);
        const Stripe read = queue.take_completed().value_or(Stripe{});
        ASSERT_EQ(read.transfer, &get);
        ASSERT_EQ(read.offset, lap);
        ASSERT_TRUE(queue.take_completed());
        ASSERT_EQ(queue.free_slots(), SendQueue::kMaxDepth);
    }
}

}  // namespace
}  // namespace btl_rdma
