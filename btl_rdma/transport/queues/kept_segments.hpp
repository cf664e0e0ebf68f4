#pragma once

#include "btl_rdma/transport/queues/receive_queue.hpp"

namespace btl_rdma {

// The receive buffers that hold the first segments of a peer's message, which saves copying those.
class KeptSegments {
  public:
    // False if the buffer has to be recycled as usual. Only an SRQ agrees, and that outlasts any connection.
    bool keep(ReceiveQueue& queue, Frag& frag) {
        if ((!frags_.empty() && &queue != queue_) || !queue.keep(frag)) return false;
        queue_ = &queue;
        frags_.push_back(&frag);
        return true;
    }
    void give_back() {
        while (!frags_.empty()) queue_->end_keeping(*frags_.pop_front());
    }

  private:
    ReceiveQueue* queue_ = nullptr;
    Fifo<Frag> frags_;
};

}  // namespace btl_rdma
