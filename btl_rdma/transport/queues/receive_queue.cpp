#include "btl_rdma/transport/queues/receive_queue.hpp"

#include <algorithm>

namespace btl_rdma {

ReceiveQueue::ReceiveQueue(ReceivePools& pools, std::uint8_t device, ReceivePoster poster,
                           std::uint32_t capacity)
    : accounts_{{{&pools.basic}, {&pools.lent}}},
      poster_(std::move(poster)),
      device_(device),
      capacity_(capacity) {}

ReceiveQueue::~ReceiveQueue() {
    spares_.prepend(posted_);
    while (!spares_.empty()) spares_.pop_front()->release();
}

bool ReceiveQueue::reserve(Stock stock, std::uint32_t count) {
    Account& account = account_of(stock);
    const std::uint32_t missing = std::max(account.reserved + count, account.held) - account.held;
    if (held() + missing > capacity_ || !account.pool->provide(missing)) return false;
    for (std::uint32_t i = 0; i < missing; ++i) spares_.push_back(account.pool->take());
    account.held += missing;
    spare_count_ += missing;
    if (!post_spares()) return false;
    account.reserved += count;
    return true;
}

void ReceiveQueue::take_back(Frag* frag) {
    frag->srq = 0;
    Account& account = accounts_[0].pool->owns(*frag) ? accounts_[0] : accounts_[1];
    if (account.held > account.reserved) {
        --account.held;
        return frag->release();
    }
    spares_.push_back(frag);
    ++spare_count_;
}

bool ReceiveQueue::recycle(Frag* frag) {
    if (!posted_.empty()) posted_.pop_front();
    ++completions_;
    take_back(frag);
    return (poster_.is_shared() && spare_count_ + kept_count_ < kBatch) || post_spares();
}

bool ReceiveQueue::keep(Frag& frag) {
    if (!poster_.is_shared() || kept_count_ + 1 == kBatch) return false;
    if (spare_count_ + kept_count_ + 1 >= kBatch && !post_spares()) return false;
    ++kept_count_;
    ++completions_;
    frag.srq = 0;
    return true;
}

void ReceiveQueue::end_keeping(Frag& frag) {
    --kept_count_;
    take_back(&frag);
}

// A buffer that holds the start of a frag from that queue pair is certainly free, and is posted again. One
// that was taken before any byte landed cannot be told from one that another queue pair is filling. So it is
// never reused; but once buffers posted long after it have completed, it no longer counts as stock.
void ReceiveQueue::recover_from(std::uint16_t connection_tag) {
    bool is_found = false;
    std::uint32_t overdue = 0;
    for (const Account& account : accounts_) {
        account.pool->for_each([&](Frag& frag) {
            if (frag.srq != device_ + 1U) return;
            if (connection_tag != kNoConnectionTag && frag.header().seal == seal_of_tag(connection_tag)) {
                take_back(&frag);
                is_found = true;
            } else if (static_cast<std::int32_t>(completions_ - frag.due_at) > 0) {
                ++overdue;
            }
        });
    }
    if (!is_found && breaks_unaccounted_ < capacity_) ++breaks_unaccounted_;
    const std::uint32_t lost = std::min(overdue, breaks_unaccounted_);
    if (lost < written_off_) unreserve(Stock::kBasic, written_off_ - lost);
    if (lost <= written_off_ || reserve(Stock::kBasic, lost - written_off_)) written_off_ = lost;
    post_spares();
}

bool ReceiveQueue::post_spares() {
    while (!spares_.empty()) {
        std::array<ReceiveBuffer, kBatch> buffers;
        std::size_t count = 0;
        for (Frag* frag = spares_.front(); frag != nullptr && count < kBatch; frag = frag->next) {
            frag->header().seal = 0;
            buffers[count++] = {reinterpret_cast<std::uintptr_t>(frag), frag->bytes(), kFragBytes,
                                frag->lkeys[device_]};
        }
        const std::size_t taken = poster_.post({buffers.data(), count});
        spare_count_ -= taken;
        const std::uint32_t due_at = completions_ + 2 * held();
        for (std::size_t i = 0; i < taken; ++i) {
            Frag* frag = spares_.pop_front();
            if (poster_.is_shared()) {
                frag->srq = device_ + 1U;
                frag->due_at = due_at;
            } else {
                posted_.push_back(frag);
            }
        }
        if (taken < count) return false;
    }
    return true;
}

}  // namespace btl_rdma
