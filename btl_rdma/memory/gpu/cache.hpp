// The registrations of one GPU's memory.
#pragma once

#include <array>
#include <deque>
#include <variant>
#include <vector>

#include "btl_rdma/base/clock.hpp"
#include "btl_rdma/memory/gpu/accelerator.hpp"
#include "btl_rdma/memory/gpu/regions.hpp"
#include "btl_rdma/memory/range_index.hpp"

namespace btl_rdma {

// Why GPU memory was not registered.
enum class GpuObstacle : std::uint8_t {
    kMovable,  // its pages can move, or its runtime cannot vouch for it
    kRefused,  // the devices take it by neither way
    kNoRoom,   // the budget or the BAR is full
};

// Nothing reports that GPU memory has been freed, so each hit asks whether the address still belongs to the
// same allocation. One thread at a time may use a cache.
class GpuCache {
  public:
    struct Gpu {
        int number = 0;
        DeviceSet nearest = 0;
        std::size_t budget = 0;
    };
    struct Counts {
        std::atomic<std::uint64_t> hits{0};
        std::atomic<std::uint64_t> misses{0};
    };

    GpuCache(const Fabric& fabric, const Accelerator& accelerator, const GpuRuntime& runtime, Gpu gpu,
             Counts& counts)
        : fabric_(fabric), accelerator_(accelerator), runtime_(runtime), gpu_(gpu), counts_(counts) {}

    // Finds or makes a registration of the range, on those of the devices that take it, and keeps it until
    // `release`.
    std::variant<const Keys*, GpuObstacle> hold(AddressRange range, DeviceSet devices);
    // Lets go of a registration, through the cache that made it.
    static void release(const Keys& keys) noexcept;
    // Whether the registration in that slot is held, and covers the range.
    [[nodiscard]] bool covers(std::uint32_t slot, AddressRange range) const;
    // Checks a few idle registrations, and drops those of memory that has been freed, which they would keep
    // from being used again.
    void drop_freed();

    [[nodiscard]] const Gpu& gpu() const { return gpu_; }
    // The devices that have turned this GPU's memory down lately.
    DeviceSet refusing();

  private:
    struct Entry : Keys {
        GpuCache* cache = nullptr;
        AddressRange range;  // within one allocation, so not always whole pages
        std::uint64_t identity = 0;
        DeviceSet devices = 0;  // that have a key, or are retired
        std::uint32_t holders = 0;
        bool is_cached = false;
        std::uint64_t last_use = 0;
        std::array<MemoryRegion, kMaxDevices> regions;

        [[nodiscard]] bool is_idle() const { return is_cached && holders == 0; }
    };

    Entry* find(AddressRange range);
    std::variant<const Keys*, GpuObstacle> add(AddressRange range, DeviceSet devices);
    [[nodiscard]] AddressRange widened(AddressRange range, AddressRange allocation) const;
    bool pin(Entry& entry);
    Entry& use(Entry& entry, std::atomic<std::uint64_t>& counter);
    bool evict_oldest();
    void retire(Entry& entry) noexcept;
    void discard(Entry& entry) noexcept;

    const Fabric& fabric_;
    const Accelerator& accelerator_;
    const GpuRuntime& runtime_;
    const Gpu gpu_;
    Counts& counts_;
    std::size_t registered_bytes_ = 0;
    DeviceSet accepting_ = 0;
    DeviceSet refusing_ = 0;
    Clock::time_point refused_until_;
    std::deque<Entry> entries_;
    std::vector<Entry*> spare_;
    RangeIndex<Entry> cached_;
    std::size_t next_to_check_ = 0;
};

}  // namespace btl_rdma
