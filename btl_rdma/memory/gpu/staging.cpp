#include "btl_rdma/memory/gpu/staging.hpp"

#include <algorithm>

namespace btl_rdma {

StagingBuffers::StagingBuffers(Memory& memory, const Accelerator& accelerator, bool is_allowed)
    : memory_(memory),
      accelerator_(accelerator),
      count_(is_allowed ? std::min(memory.budget() / 8 / kBytes, 4 * kMostInFlight) : 0) {
    free_.reserve(count_);
}

// The GPU's runtime would otherwise go on copying from these pages, after their address has got new ones.
StagingBuffers::~StagingBuffers() {
    if (is_locked_for_gpu_) accelerator_.unlock_pages(AddressRange::of(block_->data, block_->size));
}

void StagingBuffers::pin() noexcept {
    if (count_ == 0 || Clock::now() < next_attempt_) return;
    next_attempt_ = Clock::now() + std::chrono::seconds(1);
    block_ = memory_.allocate(count_ * kBytes, kReadSink);
    if (!block_) return;
    is_locked_for_gpu_ = accelerator_.lock_pages(AddressRange::of(block_->data, block_->size));
    for (std::size_t index = 0; index < count_; ++index) free_.push_back(block_->data + index * kBytes);
}

std::byte* StagingBuffers::take_above(std::size_t spare) noexcept {
    const std::lock_guard lock(mutex_);
    if (!block_) pin();
    if (free_.size() <= spare) return nullptr;
    std::byte* const buffer = free_.back();
    free_.pop_back();
    return buffer;
}

void StagingBuffers::give_back(std::byte* buffer) noexcept {
    const std::lock_guard lock(mutex_);
    free_.push_back(buffer);
}

}  // namespace btl_rdma
