// An end's queues as mlx5dv shows them, so that a test can write them well or badly.
#pragma once

#include <infiniband/mlx5dv.h>

#include "test/sim/checks/rig.hpp"

namespace btl_rdma::sim::checks {

void settle();

// A signalled write of 8 bytes between the starts of the two ends' memory.
struct alignas(64) WriteWqe {
    mlx5_wqe_ctrl_seg control;
    mlx5_wqe_raddr_seg remote;
    mlx5_wqe_data_seg data;
    mlx5_wqe_data_seg spare;
};

struct Direct {
    Direct(const End& from, const End& to);

    [[nodiscard]] WriteWqe next_wqe() const;
    // The three steps of a post.
    void place(const WriteWqe& wqe);
    void announce() const;
    void ring(const WriteWqe& wqe) const;
    void post(const WriteWqe& wqe);
    // Waits for the next completion, and leaves the consumer index alone.
    const mlx5_cqe64& completion();
    uint8_t syndrome();

    const End& from;
    const End& to;
    mlx5dv_qp qp{};
    mlx5dv_cq cq{};
    uint16_t placed = 0;
    uint32_t taken = 0;
};

struct ConnectedDirectly : Connected {
    Direct direct{a, b};
};

}  // namespace btl_rdma::sim::checks
