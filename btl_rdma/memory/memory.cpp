#include "btl_rdma/memory/memory.hpp"

#include <bit>
#include <cstring>
#include <mutex>
#include <new>
#include <system_error>
#include <unordered_set>

#include "btl_rdma/memory/cache.hpp"
#include "btl_rdma/memory/gpu/gpu_memory.hpp"
#include "btl_rdma/memory/lock_limit.hpp"
#include "btl_rdma/memory/pages.hpp"

namespace btl_rdma {
namespace {

std::vector<const Device*> devices_of(const Fabric& fabric) {
    std::vector<const Device*> devices;
    devices.reserve(fabric.devices.size());
    for (const auto& device : fabric.devices) devices.push_back(device.get());
    return devices;
}

DeviceSet devices_up_at_start(const Fabric& fabric) {
    DeviceSet devices = 0;
    for (const Port& port : fabric.ports) devices |= port.is_up ? only_device(port.device_index) : 0;
    return devices;
}

class Block;

// The blocks that exist, and the devices on which they are all registered.
struct BlockList {
    std::mutex mutex;
    std::unordered_set<Block*> blocks;
    DeviceSet devices = 0;
};

class Block final : public PinnedBlock {
  public:
    Block(RegistrationCache& cache, BlockList& list, std::size_t bytes, int numa_node, unsigned access,
          Claim claim)
        : cache_(cache), list_(list), access_(access), claim_(claim), pages_(bytes, numa_node) {
        size = bytes;
    }
    ~Block() override {
        const std::lock_guard lock(list_.mutex);
        list_.blocks.erase(this);
        if (data != nullptr) cache_.unpin_block(regions_, pages_.range(), claim_);
    }

    bool pin() {
        const std::lock_guard lock(list_.mutex);
        if (pages_.range().size() == 0 ||
            cache_.pin_block(regions_, list_.devices, pages_.range(), access_, keys, claim_) != 0)
            return false;
        data = static_cast<std::byte*>(pages_.range().address());
        list_.blocks.insert(this);
        return true;
    }
    int extend(DeviceSet devices) {
        return cache_.extend_block(regions_, devices, pages_.range(), access_, keys);
    }

  private:
    RegistrationCache& cache_;
    BlockList& list_;
    unsigned access_;
    Claim claim_;
    Pages pages_;
    Regions regions_;
};

}  // namespace

struct Memory::State {
    State(const Fabric& fabric, const MemorySettings& settings)
        : up_at_start(devices_up_at_start(fabric)),
          device_count(std::popcount(up_at_start)),
          numa_node(fabric.devices.empty() ? -1 : fabric.devices.front()->numa_node),
          lock_limit(raise_lock_limit()),
          accelerator(settings.gpu.accelerator),
          windows(accelerator,
                  [this](const WindowKey& key, AddressRange range, Access access) {
                      return key.is_on_gpu() ? gpu && gpu->covers(key.slot, range)
                                             : cache.covers(key.slot, range, access);
                  }),
          cache(devices_of(fabric), settings,
                std::min(settings.limit.value_or(kUnlimited), budget_within(lock_limit, device_count))) {
        cache.set_usable(up_at_start);
    }

    void add_queue_bytes(std::ptrdiff_t bytes) {
        if (lock_limit == kUnlimited || bytes == 0) return;
        const std::lock_guard lock(blocks.mutex);
        queue_bytes += bytes;
        cache.set_spendable(budget_within(lock_limit, device_count, queue_bytes));
    }
    std::size_t unevictable_with(AddressRange range) {
        return cache.unevictable_bytes() + range.whole_pages().size();
    }
    [[nodiscard]] std::string explain(std::size_t size, std::size_t needed_budget) const;

    DeviceSet up_at_start;
    std::size_t device_count;
    int numa_node;
    std::size_t lock_limit;
    const Accelerator* accelerator;
    WindowTable windows;
    RegistrationCache cache;
    BlockList blocks;
    std::size_t queue_bytes = 0;     // under the mutex of `blocks`
    std::unique_ptr<GpuMemory> gpu;  // it has a block, and so ends first
};

std::string Memory::State::explain(std::size_t size, std::size_t needed_budget) const {
    const std::string failure = "cannot pin " + describe_bytes(size) + " of memory: ";
    if (needed_budget > budget_within(lock_limit, device_count))
        return failure + explain_lock_limit(lock_limit, limit_for_budget(needed_budget, device_count));
    if (needed_budget > cache.budget()) {
        return failure + "the plugin is set to pin at most " + describe_bytes(cache.budget()) +
               ", and at least " + describe_bytes(needed_budget) + " is needed. Raise that setting";
    }
    const int error = cache.last_error() == EDQUOT ? ENOMEM : cache.last_error();
    const std::string cause = failure + std::generic_category().message(error);
    if (!RegistrationCache::is_shortage(error))
        return cause +
               ". The device takes only ordinary memory, and cannot write to a shared mapping of a file";
    if (lock_limit == kUnlimited) {
        return cause +
               ". No locked-memory limit (ulimit -l) applies, so the host is short of memory or the device "
               "of registrations";
    }
    return cause + ". Other pinned memory in this process may be the cause, as " +
           explain_lock_limit(lock_limit, lock_limit + limit_for_budget(size, device_count));
}

Memory::Memory(const Fabric& fabric, const MemorySettings& settings)
    : state_(std::make_unique<State>(fabric, settings)) {
    if (state_->accelerator != nullptr)
        state_->gpu = std::make_unique<GpuMemory>(fabric, *this, settings.gpu);
}

Memory::~Memory() = default;

void Memory::use_device(const Device& device) {
    BlockList& list = state_->blocks;
    const std::lock_guard lock(list.mutex);
    const DeviceSet added = only_device(device.index);
    if ((list.devices & added) != 0) return;
    for (Block* block : list.blocks) {
        const int error = block->extend(added);
        if (RegistrationCache::is_shortage(error)) throw Shortage(explain_shortage(block->size));
        check(error, "registering memory on " + device.name);
    }
    list.devices |= added;
    state_->cache.set_usable(state_->up_at_start | list.devices);
}

// A software device keeps its queues in the kernel's own memory.
Memory::QueueCharge::QueueCharge(Memory& memory, const Device& device, std::size_t bytes)
    : memory_(memory),
      bytes_(device.capabilities.is_software ? 0 : AddressRange{0, bytes}.whole_pages().size()) {
    memory_.state_->add_queue_bytes(static_cast<std::ptrdiff_t>(bytes_));
}

Memory::QueueCharge::~QueueCharge() { memory_.state_->add_queue_bytes(-static_cast<std::ptrdiff_t>(bytes_)); }

bool Memory::evict_for_queues() noexcept {
    return state_->lock_limit != kUnlimited && state_->cache.evict_idle(budget() / 8);
}

std::unique_ptr<PinnedBlock> Memory::allocate(std::size_t size, unsigned access, Claim claim) noexcept try {
    auto block =
        std::make_unique<Block>(state_->cache, state_->blocks, size, state_->numa_node, access, claim);
    return block->pin() ? std::move(block) : nullptr;
} catch (const std::bad_alloc&) {
    return nullptr;
}

void Memory::reserve(std::size_t bytes) noexcept { state_->cache.reserve(bytes); }

bool Memory::take_shortage() noexcept { return state_->cache.take_shortage(); }

std::string Memory::explain_shortage(std::size_t need) const {
    return state_->explain(need, state_->unevictable_with({0, need}));
}

std::string Memory::explain_refusal(const void* address, std::size_t size) const {
    const std::size_t total = state_->unevictable_with(AddressRange::of(address, size));
    return state_->explain(size, state_->cache.budget_for_buffers(total));
}

bool Memory::could_make_room_for(const void* address, std::size_t size) const noexcept {
    return state_->cache.could_make_room_for(AddressRange::of(address, size).whole_pages().size());
}

std::size_t Memory::budget() const noexcept { return state_->cache.budget(); }

const Keys* Memory::acquire(const void* address, std::size_t size, unsigned access,
                            DeviceSet devices) noexcept {
    return state_->cache.hold(AddressRange::of(address, size), access, true, devices);
}

const Keys* Memory::find(const void* address, std::size_t size, unsigned access, DeviceSet devices) noexcept {
    return state_->cache.hold(AddressRange::of(address, size), access, false, devices);
}

void Memory::release(const Keys* keys) noexcept {
    if (keys->window.served != 0) [[unlikely]] {
        return state_->gpu->release(*keys);
    }
    state_->cache.release(keys);
}

const Keys* Memory::open_window(const void* address, std::size_t size, const Keys* registration) noexcept {
    unsigned served = registration != nullptr ? +registration->window.served : 0;
    if (registration == nullptr) {
        // Read-only memory, and a shared mapping of a file, can still be pinned for reading. The kernel
        // sees to it that such pages stay the ones that the process writes to.
        registration = acquire(address, size, kRemoteRead);
        served = registration != nullptr ? kRemoteWrite : kRemoteRead | kRemoteWrite;
    }
    const Keys* window = state_->windows.open(AddressRange::of(address, size), registration, served);
    if (window == nullptr && registration != nullptr) release(registration);
    return window;
}

void Memory::close_window(const Keys* keys) noexcept {
    if (const Keys* registration = state_->windows.close(keys)) release(registration);
}

WindowTable& Memory::windows() noexcept { return state_->windows; }

GpuMemory* Memory::gpu() const noexcept { return state_->gpu.get(); }

std::optional<GpuPlace> Memory::locate_on_gpu(const void* address) const noexcept {
    return state_->accelerator != nullptr ? state_->accelerator->locate(address) : std::nullopt;
}

bool Memory::copy(void* to, const void* from, std::size_t size) const noexcept {
    if (locate_on_gpu(to) || locate_on_gpu(from)) return state_->accelerator->copy(to, from, size);
    std::memmove(to, from, size);
    return true;
}

void Memory::note_unmapped(const void* address, std::size_t size) noexcept {
    state_->cache.note_unmapped(AddressRange::of(address, size));
}

void Memory::collect() noexcept {
    state_->cache.collect();
    if (state_->gpu) state_->gpu->collect();
}

MemoryCounters Memory::counters() const noexcept {
    MemoryCounters counters = state_->cache.counters();
    if (state_->gpu) state_->gpu->add_counts_to(counters);
    return counters;
}

}  // namespace btl_rdma
