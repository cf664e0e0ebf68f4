// The only code that posts receive buffers.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "btl_rdma/verbs/completion_poller.hpp"
#include "btl_rdma/verbs/queue_pair_factory.hpp"

namespace btl_rdma {

// Posts to an SRQ, or to a queue pair's private receive queue. It owns neither.
class ReceivePoster {
  public:
    static constexpr std::size_t kMostAtOnce = 16;

    // `direct` is that of the one completion queue that takes the SRQ's receives. Throws Error.
    ReceivePoster(ibv_srq* srq, mlx5::CompletionRing* direct);
    explicit ReceivePoster(const QpWithCaps& queue_pair);

    [[nodiscard]] bool is_shared() const { return srq_ != nullptr; }
    // Returns how many of the buffers the device has taken. None may be shorter than 64 bytes.
    std::size_t post(std::span<const ReceiveBuffer> buffers) {
        if (shared_ring_) return shared_ring_->post(buffers);
        return private_ring_ != nullptr ? private_ring_->post(buffers) : post_by_provider(buffers);
    }

  private:
    std::size_t post_by_provider(std::span<const ReceiveBuffer> buffers);

    std::unique_ptr<mlx5::SharedReceiveRing> shared_ring_;
    mlx5::PrivateReceiveRing* private_ring_ = nullptr;
    ibv_srq* srq_ = nullptr;
    ibv_qp* queue_pair_ = nullptr;
};

}  // namespace btl_rdma
