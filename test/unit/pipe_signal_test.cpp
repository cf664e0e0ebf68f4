#include "btl_rdma/verbs/pipe_signal.hpp"

#include <gtest/gtest.h>

#include <csignal>

namespace btl_rdma {
namespace {

void post_on_a_broken_connection() {
    ibv_context context{};
    context.ops.post_send = [](ibv_qp* /*queue_pair*/, ibv_send_wr* /*requests*/, ibv_send_wr** /*refused*/) {
        std::raise(SIGPIPE);
        return EPIPE;
    };
    shield_posts_from_pipe_signal(context);
    ibv_qp queue_pair{};
    queue_pair.context = &context;
    for (int post = 0; post < 2; ++post)
        std::fprintf(stderr, "%d,", ibv_post_send(&queue_pair, nullptr, nullptr));
}

void post_and_break_a_pipe(void (*disposition)(int)) {
    std::signal(SIGPIPE, disposition);
    post_on_a_broken_connection();
    std::raise(SIGPIPE);
    _exit(0);
}

TEST(PipeSignalDeathTest, SparesPostsButNotTheProgramsOwnPipes) {
    EXPECT_EXIT(post_and_break_a_pipe(SIG_DFL), testing::KilledBySignal(SIGPIPE), "^32,32,$");
}

TEST(PipeSignalDeathTest, LeavesTheProgramsChoiceAlone) {
    EXPECT_EXIT(post_and_break_a_pipe(SIG_IGN), testing::ExitedWithCode(0), "^32,32,$");
}

}  // namespace
}  // namespace btl_rdma
