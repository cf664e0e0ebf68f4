// Soft-iWARP writes to its socket in the calling thread, so a broken connection raises SIGPIPE there, and
// by default that ends the process. Blocking the signal would add two system calls to each post.
#pragma once

#include <infiniband/verbs.h>

namespace btl_rdma {

// Shields every later post on this context. If the program handles or ignores SIGPIPE, that stays as it is.
void shield_posts_from_pipe_signal(ibv_context& context);

// After that, SIGPIPE has no effect while one of these lives, and its default effect at other times.
class PipeSignalShield {
  public:
    PipeSignalShield();
    ~PipeSignalShield();
    PipeSignalShield(const PipeSignalShield&) = delete;
    PipeSignalShield& operator=(const PipeSignalShield&) = delete;
};

}  // namespace btl_rdma
