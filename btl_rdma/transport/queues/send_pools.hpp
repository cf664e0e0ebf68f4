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

    // For the inlined send path, which never asks for a prompt acknowledgement. So it gets no large frag
    // while the pools are short, and never a pool's last: if none of those in flight asked, none might come
    // back.
    [[gnu::always_inline]] Frag* take_spare(std::size_t length) {
        if (length <= kSmallFragBytes) return small_.has_two() ? small_.take() : nullptr;
        return !is_short_ && large_.has_two() ? large_.take() : nullptr;
    }
    // Null if no frag is free and no more can be pinned. If it returns a pool's last, the pools are short.
    Frag* take(std::size_t length) {
        FragPool& pool = length <= kSmallFragBytes ? small_ : large_;
        return pool.has_two() || replenish(pool) ? pool.take() : nullptr;
    }

    // The TxWindows of all endpoints that have a connection are the ones to reclaim from.
    void add(TxWindow& window) { tx_windows_.push_back(&window); }
    void remove(TxWindow& window) { std::erase(tx_windows_, &window); }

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
    std::vector<TxWindow*> tx_windows_;
    bool is_short_ = false;
};

}  // namespace btl_rdma
