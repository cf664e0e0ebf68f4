#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "btl_rdma/fabric/host/pci_tree.hpp"
#include "btl_rdma/memory/gpu/cache.hpp"
#include "btl_rdma/memory/gpu/staging.hpp"

namespace btl_rdma {

// The GPU memory of the process, as adapters reach it: registered where that works, and otherwise through
// staging buffers. Nothing is loaded or read until the first GPU buffer. Any thread may call any member.
class GpuMemory {
  public:
    GpuMemory(const Fabric& fabric, Memory& memory, const GpuSettings& settings);

    [[nodiscard]] GpuMode mode() const { return settings_.mode; }
    [[nodiscard]] const Accelerator& accelerator() const { return *settings_.accelerator; }
    StagingBuffers& staging() { return staging_; }

    // What is known of memory at that place, before any of it is registered.
    struct Prospect {
        DeviceSet nearest = 0;  // none if it is to be staged
        std::size_t budget = 0;
    };
    Prospect prospect_at(GpuPlace place) noexcept;
    // Registers memory with such a prospect on the devices, or finds it registered. Null if it must be
    // staged.
    const Keys* acquire(GpuPlace place, AddressRange range, DeviceSet devices) noexcept;
    [[gnu::noinline]] void release(const Keys& keys) noexcept;
    // As GpuCache::drop_freed, for each GPU.
    void collect() noexcept;
    // Whether a registration that is held has that slot, and covers the range.
    bool covers(std::uint32_t slot, AddressRange range) noexcept;
    // Returns once the GPU can see what a read into that registered memory has brought. False if the GPU's
    // runtime fails.
    [[nodiscard]] bool make_visible(GpuPlace place, const void* address) noexcept;

    void add_counts_to(MemoryCounters& counters) const noexcept;

  private:
    struct Gpu {
        GpuCache cache;
        std::string pci_address;
        bool needs_flush;
    };

    // These must be called with `mutex_` held.
    Gpu& gpu_at(GpuPlace place);
    void explain(GpuObstacle obstacle, const Gpu* gpu);

    const Fabric& fabric_;
    const GpuSettings settings_;
    StagingBuffers staging_;
    GpuCache::Counts counts_;
    std::mutex mutex_;
    std::unique_ptr<GpuRuntime> runtime_;
    std::optional<PciTree> tree_;
    std::map<int, std::unique_ptr<Gpu>> gpus_;
    unsigned explained_ = 0;  // a bit for each GpuObstacle
};

}  // namespace btl_rdma
