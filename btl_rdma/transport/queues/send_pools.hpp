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

    // For the inlined send path, which never asks for a prompt acknowledgement. So it never gets a pool's
    // last frag: if none of those in flight asked, none might come back.
    [[gnu::always_inline]] Frag* take_spare(std::size_t length) {
        FragPool& pool = pool_for(length);
        return pool.has_two() ? pool.take() : nullptr;
    }
    // Null if no frag is free and no more can be pinned. If it returns a pool's last, the pools are short.
    Frag* take(std::size_t length) {
        FragPool& pool = pool_for(length);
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
    static constexpr std::size_t kSmallFragBytes = TxWindow::kRingPreferredBytes;

    FragPool& pool_for(std::size_t length) { return length <= kSmallFragBytes ? small_ : large_; }
    [[gnu::cold]] bool replenish(FragPool& pool);

    FragPool small_;
    FragPool large_;
    std::vector<TxWindow*> tx_windows_;
    bool is_short_ = false;
};

}  // namespace btl_rdma
