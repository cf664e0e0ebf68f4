#pragma once

#include <map>
#include <optional>

#include "btl_rdma/verbs/mlx5/completion_ring.hpp"

namespace btl_rdma::mlx5 {

// The BlueFlame registers of one context, by address.
using BlueFlames = std::map<std::byte*, BlueFlame>;

// The rings of a queue pair, known to its completion queues for as long as this lives. It must outlive the
// queue pair, so that no CQE can come afterwards.
class QueuePairRings {
  public:
    // Throws Error.
    QueuePairRings(ibv_qp* queue_pair, std::uint32_t depth, BlueFlames& blue_flames,
                   CompletionRing& send_completions, CompletionRing& receive_completions)
        : layout_(layout_of(queue_pair)),
          number_(queue_pair->qp_num),
          sends_(
              layout_, number_, depth,
              blue_flames.try_emplace(layout_.blue_flame, layout_.blue_flame, layout_.blue_flame_half_bytes)
                  .first->second),
          send_completions_(send_completions),
          receive_completions_(receive_completions) {
        send_completions.attach(number_, sends_);
    }
    ~QueuePairRings() {
        receive_completions_.detach(number_);
        if (&send_completions_ != &receive_completions_) send_completions_.detach(number_);
    }
    QueuePairRings(const QueuePairRings&) = delete;
    QueuePairRings& operator=(const QueuePairRings&) = delete;

    SendRing& sends() { return sends_; }
    // For a queue pair with no SRQ. Most of those never receive, and then cost the other receives no look-up.
    PrivateReceiveRing& receives() {
        if (!receives_) receive_completions_.attach(number_, receives_.emplace(layout_));
        return *receives_;
    }

  private:
    QpLayout layout_;
    std::uint32_t number_;
    SendRing sends_;
    std::optional<PrivateReceiveRing> receives_;
    CompletionRing& send_completions_;
    CompletionRing& receive_completions_;
};

}  // namespace btl_rdma::mlx5
