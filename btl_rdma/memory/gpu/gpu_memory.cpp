#include "btl_rdma/memory/gpu/gpu_memory.hpp"

#include <algorithm>

#include "btl_rdma/memory/gpu/placement.hpp"
#include "btl_rdma/memory/lock_limit.hpp"

namespace btl_rdma {

GpuMemory::GpuMemory(const Fabric& fabric, Memory& memory, const GpuSettings& settings)
    : fabric_(fabric),
      settings_(settings),
      staging_(memory, *settings.accelerator, settings.mode != GpuMode::kOff) {}

GpuMemory::Gpu& GpuMemory::gpu_at(GpuPlace place) {
    if (const auto found = gpus_.find(place.gpu); found != gpus_.end()) return *found->second;
    if (!runtime_) runtime_ = load_gpu_runtime(accelerator().component());
    const PciTree& tree = tree_ ? *tree_ : tree_.emplace();
    const std::string address = accelerator().pci_address_of(place.gpu);
    // Nothing says which processes use which GPU, so they are taken to spread evenly.
    const auto count = std::max<std::uint32_t>(tree.gpus().size(), 1);
    const std::uint32_t sharing = (settings_.processes_on_host + count - 1) / count;
    const GpuCache::Gpu facts{place.gpu, nearest_devices(fabric_, tree, address),
                              settings_.limit.value_or(share_of_bar(fabric_, address, sharing))};
    std::unique_ptr<Gpu> gpu(new Gpu{
        {fabric_, accelerator(), *runtime_, facts, counts_}, address, runtime_->needs_flush(place.gpu)});
    return *gpus_.emplace(place.gpu, std::move(gpu)).first->second;
}

GpuMemory::Prospect GpuMemory::prospect_at(GpuPlace place) noexcept try {
    if (settings_.mode != GpuMode::kAuto) return {};
    const std::lock_guard lock(mutex_);
    if (place.is_movable) {
        explain(GpuObstacle::kMovable, nullptr);
        return {};
    }
    GpuCache& cache = gpu_at(place).cache;
    return {static_cast<DeviceSet>(cache.gpu().nearest & ~cache.refusing()), cache.gpu().budget};
} catch (const std::bad_alloc&) {
    return {};
}

const Keys* GpuMemory::acquire(GpuPlace place, AddressRange range, DeviceSet devices) noexcept try {
    const std::lock_guard lock(mutex_);
    Gpu& gpu = gpu_at(place);
    const auto result = gpu.cache.hold(range, devices);
    if (const GpuObstacle* obstacle = std::get_if<GpuObstacle>(&result)) explain(*obstacle, &gpu);
    const Keys* const* keys = std::get_if<const Keys*>(&result);
    return keys != nullptr ? *keys : nullptr;
} catch (const std::bad_alloc&) {
    return nullptr;
}

void GpuMemory::explain(GpuObstacle obstacle, const Gpu* gpu) {
    const unsigned bit = 1U << static_cast<unsigned>(obstacle);
    if ((std::exchange(explained_, explained_ | bit) & bit) != 0 || !settings_.notify) return;
    switch (obstacle) {
        case GpuObstacle::kMovable:
            return settings_.notify("movable GPU memory",
                                    "managed, pooled and mapped GPU memory is staged through the host, which "
                                    "is slower. Plain device allocations can be moved directly");
        case GpuObstacle::kRefused:
            return settings_.notify(
                "refused GPU memory",
                "the memory of GPU " + gpu->pci_address +
                    " is staged through the host, which is slower, since neither dma-buf "
                    "nor a peer-memory driver registers it. btl-rdma-info has the remedy");
        case GpuObstacle::kNoRoom:
            return settings_.notify("no room for GPU memory",
                                    "there is no room to register more memory of GPU " + gpu->pci_address +
                                        ", so some is moved in parts or staged through the host, which is "
                                        "slower. This process may register " +
                                        describe_bytes(gpu->cache.gpu().budget) + "; see btl_rdma_gpu_limit");
    }
}

void GpuMemory::release(const Keys& keys) noexcept {
    const std::lock_guard lock(mutex_);
    GpuCache::release(keys);
}

void GpuMemory::collect() noexcept {
    const std::lock_guard lock(mutex_);
    for (const auto& [number, gpu] : gpus_) gpu->cache.drop_freed();
}

bool GpuMemory::covers(std::uint32_t slot, AddressRange range) noexcept {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(gpus_,
                               [&](const auto& each) { return each.second->cache.covers(slot, range); });
}

bool GpuMemory::make_visible(GpuPlace place, const void* address) noexcept {
    std::unique_lock lock(mutex_);
    const bool needs_flush = gpus_.find(place.gpu)->second->needs_flush;
    lock.unlock();
    return !needs_flush || runtime_->flush(address);
}

void GpuMemory::add_counts_to(MemoryCounters& counters) const noexcept {
    counters.gpu_staged_bytes = accelerator().staged_bytes();
    counters.cache_hits += counts_.hits;
    counters.cache_misses += counts_.misses;
}

}  // namespace btl_rdma
