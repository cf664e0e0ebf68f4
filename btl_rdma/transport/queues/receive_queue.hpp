#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "btl_rdma/base/fifo.hpp"
#include "btl_rdma/transport/queues/frag_pool.hpp"
#include "btl_rdma/verbs/receive_poster.hpp"

namespace btl_rdma {

// Receive buffers. The two kinds lie in separate slabs, so that what is lent can be unpinned again.
struct ReceivePools {
    FragPool basic;  // what connections need
    FragPool lent;   // for the further credits of busy peers, and for an SRQ that has grown
};

// Keeps an SRQ, or a queue pair's private receive queue, stocked with a reserved number of buffers.
class ReceiveQueue {
  public:
    enum class Stock : std::uint8_t { kBasic, kLent };

    // An SRQ is refilled this many at a time, and so holds this many more than it has reserved.
    static constexpr std::uint32_t kBatch = ReceivePoster::kMostAtOnce;

    ReceiveQueue(ReceivePools& pools, std::uint8_t device, ReceivePoster poster, std::uint32_t capacity);
    // The verbs queue must have been destroyed, since this gives its buffers back.
    ~ReceiveQueue();
    ReceiveQueue(const ReceiveQueue&) = delete;
    ReceiveQueue& operator=(const ReceiveQueue&) = delete;

    // Posts `count` more buffers. False, with nothing reserved, if the queue or pinned memory has no room.
    bool reserve(Stock stock, std::uint32_t count);
    // A posted buffer cannot be taken back, so the buffers leave only as they complete.
    void unreserve(Stock stock, std::uint32_t count) { account_of(stock).reserved -= count; }
    [[nodiscard]] std::uint32_t unreserved_loans() const {
        const Account& lent = accounts_[static_cast<std::size_t>(Stock::kLent)];
        return std::max(lent.held, lent.reserved) - lent.reserved;
    }
    // Takes back a buffer that has completed. False if the device refuses it.
    bool recycle(Frag* frag);
    // In place of `recycle`, an SRQ can do without a few buffers for a while. False if it cannot. Otherwise
    // the buffer comes back through `end_keeping`.
    bool keep(Frag& frag);
    void end_keeping(Frag& frag);
    // For an SRQ, after a queue pair that broke has been destroyed and its completions polled. Such a
    // queue pair may have taken a buffer that never completes.
    void recover_from(std::uint16_t connection_tag);

  private:
    struct Account {
        FragPool* pool;
        std::uint32_t reserved = 0;
        std::uint32_t held = 0;  // posted, spare or being read
    };

    Account& account_of(Stock stock) { return accounts_[static_cast<std::size_t>(stock)]; }
    [[nodiscard]] std::uint32_t held() const { return accounts_[0].held + accounts_[1].held; }
    void take_back(Frag* frag);
    bool post_spares();

    std::array<Account, 2> accounts_;
    ReceivePoster poster_;
    std::uint8_t device_;
    std::uint32_t capacity_;
    std::uint32_t spare_count_ = 0;
    std::uint32_t kept_count_ = 0;  // these and the spares together stay below kBatch
    std::uint32_t completions_ = 0;
    std::uint32_t breaks_unaccounted_ = 0;  // each may have lost a buffer that bears no tag
    std::uint32_t written_off_ = 0;         // buffers lost in that way, for which others are posted
    Fifo<Frag> spares_;
    Fifo<Frag> posted_;  // of a private queue, which may be destroyed without completing them
};

}  // namespace btl_rdma
