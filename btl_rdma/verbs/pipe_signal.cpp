#include "btl_rdma/verbs/pipe_signal.hpp"

#include <atomic>
#include <csignal>

namespace btl_rdma {
namespace {

std::atomic<int> shields{0};
decltype(ibv_context_ops::post_send) provider_post = nullptr;  // the same for all of one driver's devices

void on_pipe_signal(int /*number*/) {
    if (shields > 0) return;
    std::signal(SIGPIPE, SIG_DFL);
    std::raise(SIGPIPE);
}

int post_shielded(ibv_qp* queue_pair, ibv_send_wr* requests, ibv_send_wr** refused) {
    const PipeSignalShield shield;
    return provider_post(queue_pair, requests, refused);
}

}  // namespace

PipeSignalShield::PipeSignalShield() { ++shields; }
PipeSignalShield::~PipeSignalShield() { --shields; }

void shield_posts_from_pipe_signal(ibv_context& context) {
    provider_post = context.ops.post_send;
    context.ops.post_send = post_shielded;
    struct sigaction action {};
    if (sigaction(SIGPIPE, nullptr, &action) == 0 && action.sa_handler == SIG_DFL)
        std::signal(SIGPIPE, on_pipe_signal);
}

}  // namespace btl_rdma
