#include "btl_rdma/memory/gpu/cache.hpp"

#include <algorithm>

namespace btl_rdma {
namespace {

constexpr std::size_t kMostEntries = 4096;
// An allocation up to this size is registered whole, so that all buffers in it share one registration.
constexpr std::size_t kMostWholeBytes = 1 << 30;
constexpr std::uintptr_t kGpuPageBytes = 2 << 20;
constexpr std::size_t kChecksAtATime = 32;
// The cause of a refusal may pass, as a shortage of file descriptors does.
constexpr Clock::duration kRefusalLife = std::chrono::seconds(10);

}  // namespace

std::variant<const Keys*, GpuObstacle> GpuCache::hold(AddressRange range, DeviceSet devices) {
    devices &= ~refusing();
    if (devices == 0) return GpuObstacle::kRefused;
    DeviceSet all = devices;
    if (Entry* const found = find(range)) {
        if ((devices & ~found->devices) == 0) return &use(*found, counts_.hits);
        // Its holders read its keys without a lock, so it is replaced and not extended.
        all |= found->devices;
        retire(*found);
    }
    const auto result = add(range, all);
    if (const Keys* const* keys = std::get_if<const Keys*>(&result)) {
        if ((devices_with_keys((*keys)->local) & devices) != 0) return result;
        release(**keys);
    } else if (std::get<GpuObstacle>(result) == GpuObstacle::kMovable) {
        return result;
    }
    return (devices & ~refusing_) == 0 ? GpuObstacle::kRefused : GpuObstacle::kNoRoom;
}

DeviceSet GpuCache::refusing() {
    if (refusing_ != 0 && Clock::now() > refused_until_) refusing_ = 0;
    return refusing_;
}

GpuCache::Entry* GpuCache::find(AddressRange range) {
    std::optional<std::uint64_t> identity;
    return cached_.find({range.begin, range.begin + 1}, [&](Entry& each) {
        if (!identity) identity = accelerator_.identity_of(gpu_.number, range.address());
        if (identity == each.identity) return each.range.contains(range);
        retire(each);
        return false;
    });
}

std::variant<const Keys*, GpuObstacle> GpuCache::add(AddressRange range, DeviceSet devices) {
    if (!runtime_.allows_rdma(range.address())) return GpuObstacle::kMovable;
    const std::optional<std::uint64_t> identity = accelerator_.identity_of(gpu_.number, range.address());
    const AddressRange allocation = accelerator_.allocation_of(gpu_.number, range.address());
    if (!identity || !allocation.contains(range)) return GpuObstacle::kMovable;

    range = widened(range, allocation);
    const std::size_t bytes = range.whole_pages().size();
    if (bytes > gpu_.budget) return GpuObstacle::kNoRoom;
    drop_freed();
    while (registered_bytes_ + bytes > gpu_.budget || entries_.size() - spare_.size() >= kMostEntries) {
        if (!evict_oldest()) return GpuObstacle::kNoRoom;
    }

    if (spare_.empty()) {
        spare_.reserve(2 * entries_.size() + 1);  // so that `discard` allocates nothing
        Entry& made = entries_.emplace_back();
        made.cache = this;
        made.window.slot = static_cast<std::uint32_t>(entries_.size());
        made.window.set_nearest_to_gpu(gpu_.nearest);
        spare_.push_back(&made);
    }
    Entry& entry = *spare_.back();
    spare_.pop_back();
    entry.range = range;
    entry.identity = *identity;
    entry.devices = devices;
    registered_bytes_ += bytes;
    if (!pin(entry)) {
        discard(entry);
        return GpuObstacle::kNoRoom;
    }
    if (entry.identity != 0) cached_.insert(&entry);
    entry.is_cached = entry.identity != 0;
    return &use(entry, counts_.misses);
}

AddressRange GpuCache::widened(AddressRange range, AddressRange allocation) const {
    if (allocation.size() <= std::min(gpu_.budget / 4, kMostWholeBytes)) return allocation;
    const AddressRange pages{std::max(allocation.begin, range.begin & ~(kGpuPageBytes - 1)),
                             std::min(allocation.end, ((range.end - 1) | (kGpuPageBytes - 1)) + 1)};
    return pages.size() <= gpu_.budget / 4 ? pages : range;
}

// True if any device has taken the memory.
bool GpuCache::pin(Entry& entry) {
    const DmaBuf exported = runtime_.export_dma_buf(entry.range);
    entry.local.fill(kNoKey);
    entry.remote.fill(kNoKey);
    bool is_pinned = false;
    for (const auto& device : fabric_.devices) {
        const DeviceSet own = only_device(device->index);
        if ((entry.devices & own) == 0 || device->is_retired) continue;
        MemoryRegion& region = entry.regions[device->index];
        for (std::size_t evictions = 1; !(region = register_gpu_memory(*device, entry.range, exported));
             evictions *= 2) {
            // A full BAR gives many errors, so after one success every error is taken for that.
            if ((accepting_ & own) == 0 && errno != ENOMEM) {
                refusing_ |= own;
                refused_until_ = Clock::now() + kRefusalLife;
                break;
            }
            if (!evict_oldest()) break;
            for (std::size_t count = 1; count < evictions; ++count) evict_oldest();
        }
        if (!region) {
            entry.devices &= ~own;
            continue;
        }
        accepting_ |= own;
        entry.local[device->index] = region->lkey;
        entry.remote[device->index] = region->rkey;
        is_pinned = true;
    }
    return is_pinned;
}

GpuCache::Entry& GpuCache::use(Entry& entry, std::atomic<std::uint64_t>& counter) {
    ++counter;
    ++entry.holders;
    entry.last_use = counts_.hits + counts_.misses;
    return entry;
}

void GpuCache::drop_freed() {
    for (std::size_t left = std::min(kChecksAtATime, entries_.size()); left > 0; --left) {
        Entry& entry = entries_[next_to_check_++ % entries_.size()];
        if (!entry.is_idle()) continue;
        const void* const address = entry.range.address();
        if (!accelerator_.locate(address) || !runtime_.allows_rdma(address) ||
            accelerator_.identity_of(gpu_.number, address) != entry.identity)
            retire(entry);
    }
}

// False if nothing is idle.
bool GpuCache::evict_oldest() {
    Entry* oldest = nullptr;
    for (Entry& entry : entries_) {
        if (entry.is_idle() && (oldest == nullptr || entry.last_use < oldest->last_use)) oldest = &entry;
    }
    if (oldest != nullptr) retire(*oldest);
    return oldest != nullptr;
}

// Takes the entry out of the cache. It is deregistered when its last holder releases it.
void GpuCache::retire(Entry& entry) noexcept {
    cached_.erase(&entry);
    entry.is_cached = false;
    if (entry.holders == 0) discard(entry);
}

void GpuCache::discard(Entry& entry) noexcept {
    entry.regions = {};
    registered_bytes_ -= entry.range.whole_pages().size();
    spare_.push_back(&entry);
}

void GpuCache::release(const Keys& keys) noexcept {
    Entry& entry = const_cast<Entry&>(static_cast<const Entry&>(keys));
    if (--entry.holders == 0 && !entry.is_cached) entry.cache->discard(entry);
}

bool GpuCache::covers(std::uint32_t slot, AddressRange range) const {
    return slot != 0 && slot <= entries_.size() && entries_[slot - 1].holders != 0 &&
           entries_[slot - 1].range.contains(range);
}

}  // namespace btl_rdma
