#include "btl_rdma/transport/queues/shared_receives.hpp"

#include <algorithm>
#include <bit>

#include "btl_rdma/transport/flow/credits.hpp"
#include "btl_rdma/transport/queues/ring_table.hpp"

namespace btl_rdma {
namespace {

using Stock = ReceiveQueue::Stock;

constexpr std::uint32_t kPooledBuffers = 48;
constexpr std::uint32_t kMostGrownBuffers = 4096;
constexpr std::uint32_t kForBusyPeers = 2 * RingTable::kCapacity * (kCreditsWithRing - 1) - 1;
// The device raises its event when fewer than so many of the pooled buffers are left.
constexpr std::uint32_t kLowWater = 24;
constexpr std::uint32_t kQuietSecondsBeforeShrinking = 10;
constexpr std::size_t kEntryBytes = 32;

}  // namespace

std::unique_ptr<SharedReceives> SharedReceives::create(const Device& device, Memory& memory,
                                                       std::uint32_t expected_peers) {
    const bool has_rnr_retry = device.capabilities.has_rnr_retry;
    const std::uint32_t peers = std::min(expected_peers, 1U << 16);
    // Growth may take a quarter of what can be pinned. Peers may be added later, so even a small job has
    // room.
    const auto growth = static_cast<std::uint32_t>(std::min<std::size_t>(
        {std::max(peers * kCreditsSrq, kForBusyPeers), kMostGrownBuffers, memory.budget() / 4 / kFragBytes}));
    const std::uint32_t wanted = kForBusyPeers + (has_rnr_retry ? growth : kCreditsPrivateRq * peers);
    const auto capacity = static_cast<std::uint32_t>(std::clamp(
        std::min(device.limits.max_srq_wr, device.limits.max_cqe / 2), 0, static_cast<int>(wanted)));
    const std::uint32_t least =
        ReceiveQueue::kBatch + (has_rnr_retry ? kPooledBuffers : 0) + kCreditsWithRing;
    if (device.limits.max_srq <= 0 || capacity < least) return nullptr;
    std::unique_ptr<SharedReceives> made(
        new SharedReceives(device, memory, capacity, has_rnr_retry ? std::min(growth, capacity - least) : 0));
    return made->handle_ ? std::move(made) : nullptr;
}

SharedReceives::SharedReceives(const Device& device, Memory& memory, std::uint32_t capacity,
                               std::uint32_t most_extra)
    : has_rnr_retry_(device.capabilities.has_rnr_retry),
      capacity_(capacity),
      most_extra_(most_extra),
      charge_(memory, device, std::bit_ceil(capacity + 1) * kEntryBytes) {
    ibv_srq_init_attr attributes{};
    attributes.attr.max_wr = capacity;
    attributes.attr.max_sge = 1;
    handle_.reset(ibv_create_srq(device.domain.get(), &attributes));
}

void SharedReceives::attach(const CompletionPoller& completions, ReceivePools& buffers, std::uint8_t device) {
    queue_ = std::make_unique<ReceiveQueue>(buffers, device, ReceivePoster(handle(), completions.direct()),
                                            capacity_);
}

std::uint32_t SharedReceives::base_credits() const {
    return has_rnr_retry_ ? kCreditsSrq : kCreditsPrivateRq;
}

bool SharedReceives::stock() {
    if (is_stocked_) return true;
    is_stocked_ =
        queue().reserve(Stock::kBasic, ReceiveQueue::kBatch + (has_rnr_retry_ ? kPooledBuffers : 0));
    has_limit_event_ = is_stocked_ && has_rnr_retry_ && ask_for_event_below(kLowWater);
    return is_stocked_;
}

bool SharedReceives::add_peer() {
    if (!stock() || (!has_rnr_retry_ && !queue().reserve(Stock::kBasic, kCreditsPrivateRq))) return false;
    ++peers_;
    // A device that cannot say when the stock is low gets the full stock at once.
    if (is_in_demand_ || !has_limit_event_) grow();
    return true;
}

void SharedReceives::remove_peer() {
    --peers_;
    if (!has_rnr_retry_) queue().unreserve(Stock::kBasic, kCreditsPrivateRq);
}

// Buffers are posted as they are pinned, since senders may be waiting. True if every credit has one.
bool SharedReceives::grow() {
    const std::uint32_t needed = std::max(peers_ * kCreditsSrq, kPooledBuffers) - kPooledBuffers;
    while (extra_ < std::min(needed, most_extra_) && queue().reserve(Stock::kLent, ReceiveQueue::kBatch))
        extra_ += ReceiveQueue::kBatch;
    is_shrinking_ = is_shrinking_ && extra_ == 0;
    return extra_ >= needed;
}

bool SharedReceives::on_limit_reached() {
    is_in_demand_ = true;
    quiet_seconds_ = 0;
    if (grow()) return true;
    ask_for_event_below(kLowWater);
    return false;
}

std::optional<std::uint32_t> SharedReceives::on_tick(std::uint32_t seconds) {
    if (is_in_demand_) {
        quiet_seconds_ += seconds;
        // The next event then shows that the pooled buffers alone would still run low.
        quiet_seconds_ < kQuietSecondsBeforeShrinking ? void(ask_for_event_below(extra_ + kLowWater))
                                                      : shrink();
    }
    if (!is_shrinking_) return std::nullopt;
    is_shrinking_ = queue().unreserved_loans() > 0;
    return queue().unreserved_loans();
}

void SharedReceives::shrink() {
    is_shrinking_ = is_shrinking_ || extra_ > 0;
    queue().unreserve(Stock::kLent, std::exchange(extra_, 0));
    if (std::exchange(is_in_demand_, false)) ask_for_event_below(kLowWater);
}

// The device raises one event for each request.
bool SharedReceives::ask_for_event_below(std::uint32_t buffers) {
    ibv_srq_attr attributes{};
    attributes.srq_limit = buffers;
    return ibv_modify_srq(handle_.get(), &attributes, IBV_SRQ_LIMIT) == 0;
}

}  // namespace btl_rdma
