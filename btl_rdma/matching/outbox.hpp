#pragma once

#include <algorithm>
#include <atomic>
#include <initializer_list>

#include "btl_rdma/matching/block_pool.hpp"
#include "btl_rdma/matching/link.hpp"

namespace btl_rdma::matching {

// What the protocols leave to be done outside the engine's lock: links that have something to send or to
// read, and operations that have ended.
class Outbox {
  public:
    // The parts make its head, and `payload_room` bytes are left behind them.
    [[gnu::always_inline]] Parcel& make_parcel(Link& link, Kind kind, std::initializer_list<Bytes> parts,
                                               std::size_t payload_room = 0) {
        std::size_t head_bytes = 0;
#pragma GCC unroll 4
        for (const Bytes part : parts) head_bytes += part.size();
        Parcel& parcel = *new (pool_.take(sizeof(Parcel) + head_bytes + payload_room)) Parcel;
        std::byte* to = parcel.bytes();
#pragma GCC unroll 4
        for (const Bytes part : parts) {
            copy_short(to, part.data(), part.size());
            to += part.size();
        }
        parcel.message = {{parcel.bytes(), head_bytes}, {}, static_cast<std::uint8_t>(kind)};
        // The other end may be computing, and these wait for its answer.
        parcel.message.is_urgent = kind == Kind::kPull || kind == Kind::kOffer;
        parcel.link = &link;
        parcel.send = 0;
        parcel.room = head_bytes + payload_room;
        return parcel;
    }
    void free(Parcel& parcel) { pool_.give_back(&parcel, sizeof(Parcel) + parcel.room); }

    [[gnu::always_inline]] void send_control(Link& link, Kind kind, std::initializer_list<Bytes> parts) {
        link.control.push_back(&make_parcel(link, kind, parts));
        mark_due(link);
    }

    void mark_due(Link& link) {
        if (std::exchange(link.is_due, true)) return;
        (link.is_direct ? direct_links : other_links).push_back(&link);
        set_pending(true);
    }
    void finish(Send& send) {
        sends.push_back(&send);
        set_pending(true);
    }
    void finish(Receive& receive) {
        receives.push_back(&receive);
        set_pending(true);
    }

    // Any thread may ask these two.
    [[nodiscard]] bool is_pending() const { return is_pending_.load(std::memory_order_relaxed); }
    // Whether the service thread could move something on.
    [[nodiscard]] bool is_busy() const { return under_way_.load(std::memory_order_relaxed) != 0; }

    void set_pending(bool is_pending) { is_pending_.store(is_pending, std::memory_order_relaxed); }
    void count_under_way(const Link& link, int change) {
        if (link.is_direct)
            under_way_.store(under_way_.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
    }

    BlockPool& pool() { return pool_; }

    Fifo<Link> direct_links;
    Fifo<Link> other_links;
    Fifo<Send> sends;
    Fifo<Receive> receives;

  private:
    std::atomic<bool> is_pending_{false};
    std::atomic<int> under_way_{0};
    BlockPool pool_;
};

}  // namespace btl_rdma::matching
