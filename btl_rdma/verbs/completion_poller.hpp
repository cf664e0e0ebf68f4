#pragma once

#include <array>
#include <cstdint>

#include "btl_rdma/verbs/capabilities.hpp"
#include "btl_rdma/verbs/handles.hpp"

namespace btl_rdma {

// A completion queue that one thread at a time polls, through the extended interface where the provider has
// it: that lets the provider skip its lock and the fields that are not read. Completions are fetched in
// batches, since many providers take a lock or ring a doorbell for each fetch.
class CompletionPoller {
  public:
    CompletionPoller(ibv_context* context, const Capabilities& capabilities, int entries,
                     ibv_comp_channel* channel);

    [[nodiscard]] ibv_cq* get() const { return queue_.get(); }

    // Fills in wr_id, status, qp_num and byte_len. A queue that fails also raises a device event.
    [[gnu::always_inline]] bool poll(ibv_wc& completion) {
        if (left_ == 0) [[likely]] {
            if (extended_ == nullptr) {
                const int count = ibv_poll_cq(queue_.get(), kBatch, batch_.data());
                if (count <= 0) return false;
                left_ = fetched_ = count;
            } else {
                if (ibv_start_poll(extended_, &no_options_) != 0) return false;
                fetch_extended();
            }
        }
        completion = batch_[fetched_ - left_--];
        return true;
    }

  private:
    static constexpr std::uint32_t kBatch = 16;

    void fetch_extended();

    ibv_cq_ex* extended_ = nullptr;
    ibv_poll_cq_attr no_options_{};
    std::uint32_t left_ = 0;
    std::uint32_t fetched_ = 0;
    std::uint32_t most_extended_;
    CompletionQueue queue_;
    std::array<ibv_wc, kBatch> batch_{};
};

}  // namespace btl_rdma
