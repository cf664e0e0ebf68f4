#pragma once

#include <cstdint>

#include "btl_rdma/verbs/handles.hpp"

namespace btl_rdma {

// A completion queue that one thread at a time polls, through the extended interface where the provider has
// it: that lets the provider skip its lock and the fields that are not read.
class CompletionPoller {
  public:
    CompletionPoller(ibv_context* context, int entries, ibv_comp_channel* channel);

    [[nodiscard]] ibv_cq* get() const { return queue_.get(); }

    // Fills in wr_id, status, qp_num and byte_len. A queue that fails also raises a device event.
    [[gnu::always_inline]] bool poll(ibv_wc& completion) {
        if (extended_ == nullptr) return ibv_poll_cq(queue_.get(), 1, &completion) > 0;
        if (ibv_start_poll(extended_, &no_options_) != 0) return false;
        read_extended(completion);
        return true;
    }

  private:
    void read_extended(ibv_wc& completion);

    ibv_cq_ex* extended_ = nullptr;
    ibv_poll_cq_attr no_options_{};
    CompletionQueue queue_;
};

}  // namespace btl_rdma
