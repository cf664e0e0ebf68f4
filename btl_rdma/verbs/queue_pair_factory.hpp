#pragma once

#include <bitset>
#include <cstdint>
#include <memory>
#include <optional>

#include "btl_rdma/verbs/handles.hpp"
#include "btl_rdma/verbs/mlx5/queue_pair_rings.hpp"

namespace btl_rdma {

// ibv_dealloc_td is static, so it cannot name a type.
void free_thread_domain(ibv_td* domain);

struct QpWithCaps {
    std::unique_ptr<mlx5::QueuePairRings> direct;  // null unless the path is direct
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
        // Those of the two completion queues, if the path is direct.
        mlx5::CompletionRing* direct_sends = nullptr;
        mlx5::CompletionRing* direct_receives = nullptr;
    };

    explicit QueuePairFactory(ibv_pd* domain);
    QpWithCaps create(const Queues& queues);

  private:
    // A step is an inline size, with or without the extended interface. Step 0 is the best.
    static constexpr std::size_t kSteps = 10;

    QpWithCaps create_by_steps(const Queues& queues);
    QpWithCaps create_best(const Queues& queues, std::size_t end_step);
    QpWithCaps try_create(const Queues& queues, std::size_t step);

    ibv_pd* domain_;
    Owner<ibv_td, free_thread_domain> thread_domain_;
    ProtectionDomain lockless_domain_;
    mlx5::BlueFlames blue_flames_;
    // No query says which steps a device allows.
    std::optional<std::size_t> working_step_;
    std::bitset<kSteps> unsupported_;
};

}  // namespace btl_rdma
