#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/memory/memory.hpp"

namespace btl_rdma {

// Host buffers that both the adapters and the GPU reach at full speed. GPU memory that cannot be registered
// is moved through several at a time, so that one is copied while the others travel. They are pinned on first
// use. Any thread may use them.
class StagingBuffers {
  public:
    static constexpr std::size_t kBytes = 512 * 1024;
    // One transfer, or one peer, takes no more than so many.
    static constexpr std::size_t kMostInFlight = 4;

    // With `is_allowed` false there are none.
    StagingBuffers(Memory& memory, const Accelerator& accelerator, bool is_allowed);
    ~StagingBuffers();
    StagingBuffers(const StagingBuffers&) = delete;
    StagingBuffers& operator=(const StagingBuffers&) = delete;

    // Null if all are taken, or none can be pinned.
    std::byte* take() noexcept { return take_above(0); }
    // For a buffer that is held until a peer has read it. Half are left for transfers, which wait for nobody.
    std::byte* take_to_offer() noexcept { return take_above(count_ / 2); }
    void give_back(std::byte* buffer) noexcept;
    // Those of every buffer that has been taken.
    [[nodiscard]] const Keys* keys() const { return &block_->keys; }

  private:
    std::byte* take_above(std::size_t spare) noexcept;
    void pin() noexcept;

    Memory& memory_;
    const Accelerator& accelerator_;
    const std::size_t count_;
    std::mutex mutex_;
    std::unique_ptr<PinnedBlock> block_;
    bool is_locked_for_gpu_ = false;
    Clock::time_point next_attempt_;
    std::vector<std::byte*> free_;
};

}  // namespace btl_rdma
