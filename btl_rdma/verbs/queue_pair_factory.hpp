#pragma once

#include <cstdint>

#include "btl_rdma/verbs/handles.hpp"

namespace btl_rdma {

// ibv_dealloc_td is static, so it cannot name a type.
void free_thread_domain(ibv_td* domain);

struct FittedQueuePair {
    QueuePair handle;
    ibv_qp_ex* extended = nullptr;  // if RDMA writes can be posted through ibv_wr_*
    std::uint32_t inline_bytes = 0;
};

// Makes reliable-connected queue pairs with the best that a device turns out to allow. Their user must post
// from one thread at a time, since the provider is told that it need not lock.
class QueuePairFactory {
  public:
    struct Queues {
        ibv_cq* send_completions;
        ibv_cq* receive_completions;
        ibv_srq* shared_receives;
        std::uint32_t send_depth;
        std::uint32_t receive_depth;
    };

    explicit QueuePairFactory(ibv_pd* domain);
    FittedQueuePair create(const Queues& queues);

  private:
    FittedQueuePair try_create(const Queues& queues, std::uint32_t inline_bytes, bool extended);

    ibv_pd* domain_;
    Owner<ibv_td, free_thread_domain> thread_domain_;
    ProtectionDomain lockless_domain_;
    // No query gives these two, so they are what last worked.
    std::uint32_t inline_bytes_ = UINT32_MAX;
    bool extended_ = true;
};

}  // namespace btl_rdma
