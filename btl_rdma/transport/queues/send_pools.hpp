#pragma once

#include <cstddef>
#include <vector>

#include "btl_rdma/transport/flow/tx_window.hpp"
#include "btl_rdma/transport/queues/frag_pool.hpp"

namespace btl_rdma {

// The pinned frags that all endpoints send from. When they run out, it first reclaims those that peers have
// acknowledged, and only then pins more.
class SendPools {
  public:
    // Throws Error if the first slabs cannot be pinned.
    explicit SendPools(Memory& memory);

    // For the inlined send path, which neither reclaims nor asks for prompt acknowledgements. Null if no frag
    // is free, or if it would be a large one while the pools are short.
    [[gnu::always_inline]] Frag* take_spare(std::size_t length) {
        if (length <= kSmallFragBytes) return small_.empty() ? nullptr : small_.take();
        return is_short_ || large_.empty() ? nullptr : large_.take();
    }
    // Null if no frag is free and no more can be pinned.
    Frag* take(std::size_t length) {
        FragPool& pool = length <= kSmallFragBytes ? small_ : large_;
        return pool.empty() && !replenish(pool) ? nullptr : pool.take();
    }

    // The windows of all endpoints that have a connection are the ones to reclaim from.
    void add(TxWindow& window) { windows_.push_back(&window); }
    void remove(TxWindow& window) { std::erase(windows_, &window); }

    // While this holds, frags ask their receivers to acknowledge at once, so that the pools stay small.
    [[nodiscard]] bool is_short() const { return is_short_; }
    void on_tick() { is_short_ = false; }
    [[nodiscard]] bool has_grown() const { return small_.has_grown() || large_.has_grown(); }
    // Unpins the slabs that are not in use.
    void trim();

  private:
    // This holds Open MPI's largest immediate send.
    static constexpr std::size_t kSmallFragBytes = 288;

    [[gnu::cold]] bool replenish(FragPool& pool);

    FragPool small_;
    FragPool large_;
    std::vector<TxWindow*> windows_;
    bool is_short_ = false;
};

}  // namespace btl_rdma
