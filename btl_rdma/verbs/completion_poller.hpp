#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "btl_rdma/verbs/capabilities.hpp"
#include "btl_rdma/verbs/handles.hpp"
#include "btl_rdma/verbs/mlx5/completion_ring.hpp"
#include "btl_rdma/verbs/work.hpp"

namespace btl_rdma {

// Who posts to a device's queues and polls them. All queues that meet in a completion queue go the same way.
enum class DataPath : bool { kProvider, kDirect };

// A completion queue that one thread at a time polls. The provider is asked through the extended interface
// where it has that, which lets it skip its lock and the fields that are not read. It is asked for batches,
// since many providers take a lock or ring a doorbell for each fetch.
class CompletionPoller {
  public:
    // Throws Error.
    CompletionPoller(ibv_context* context, const Capabilities& capabilities, DataPath path, int entries,
                     ibv_comp_channel* channel);
    CompletionPoller(const CompletionPoller&) = delete;
    CompletionPoller& operator=(const CompletionPoller&) = delete;

    [[nodiscard]] ibv_cq* get() const { return queue_.get(); }
    // Null unless the path is direct.
    [[nodiscard]] mlx5::CompletionRing* direct() const { return direct_.get(); }

    // True only if `poll` would find nothing. It asks no provider, and so may be called while another thread
    // posts.
    [[nodiscard, gnu::always_inline]] bool is_known_empty() const { return direct_ && !direct_->is_ready(); }
    // A queue that fails also raises a device event.
    [[gnu::always_inline]] bool has_completion() { return direct_ ? direct_->is_ready() : has_fetched(); }
    [[gnu::always_inline]] bool poll(Completion& completion) {
        if (direct_) return direct_->poll(completion);
        if (!has_fetched()) return false;
        completion = batch_[fetched_ - left_--];
        return true;
    }

    // Asks for one event on the channel, and returns an error number. These two need no lock, but belong to
    // one thread.
    int arm(bool only_solicited);
    // Takes one event of any of the channel's queues, if there is one.
    static bool take_event(ibv_comp_channel* channel);

  private:
    static constexpr std::uint32_t kBatch = 16;

    [[gnu::always_inline]] bool has_fetched() {
        if (left_ != 0) return true;
        if (extended_ == nullptr) return fetch();
        if (ibv_start_poll(extended_, &no_options_) != 0) return false;
        fetch_extended();
        return true;
    }
    bool fetch();
    void fetch_extended();

    std::unique_ptr<mlx5::CompletionRing> direct_;
    ibv_cq_ex* extended_ = nullptr;
    ibv_poll_cq_attr no_options_{};
    std::uint32_t left_ = 0;
    std::uint32_t fetched_ = 0;
    std::uint32_t most_extended_;
    CompletionQueue queue_;
    std::array<Completion, kBatch> batch_{};
};

}  // namespace btl_rdma
