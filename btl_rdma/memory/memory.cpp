#include "btl_rdma/memory/memory.hpp"

#include <new>
#include <system_error>

#include "btl_rdma/memory/cache.hpp"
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

class Block final : public PinnedBlock {
  public:
    Block(RegistrationCache& cache, std::size_t bytes, int numa_node)
        : cache_(cache), pages_(bytes, numa_node) {
        size = bytes;
    }
    ~Block() override {
        if (data != nullptr) cache_.unpin_block(regions_, pages_.range());
    }

    int pin(unsigned access) {
        const int error =
            pages_.range().size() == 0 ? ENOMEM : cache_.pin_block(regions_, pages_.range(), access, keys);
        if (error == 0) data = static_cast<std::byte*>(pages_.range().address());
        return error;
    }

  private:
    RegistrationCache& cache_;
    Pages pages_;
    Regions regions_;
};

}  // namespace

struct Memory::State {
    State(const Fabric& fabric, const MemorySettings& settings)
        : device_count(fabric.devices.size()),
          numa_node(fabric.devices.empty() ? -1 : fabric.devices.front()->numa_node),
          lock_limit(raise_lock_limit()),
          cache(devices_of(fabric), settings,
                std::min(settings.limit.value_or(kUnlimited), budget_within(lock_limit, device_count))) {}

    std::size_t device_count;
    int numa_node;
    std::size_t lock_limit;
    std::atomic<int> last_error{0};  // of `allocate`
    RegistrationCache cache;
};

Memory::Memory(const Fabric& fabric, const MemorySettings& settings)
    : state_(std::make_unique<State>(fabric, settings)) {}

Memory::~Memory() = default;

std::unique_ptr<PinnedBlock> Memory::allocate(std::size_t size, unsigned access) noexcept {
    std::unique_ptr<Block> block(new (std::nothrow) Block(state_->cache, size, state_->numa_node));
    const int error = block ? block->pin(access) : ENOMEM;
    if (error == 0) return block;
    state_->last_error = error;
    return nullptr;
}

std::string Memory::explain_shortage(std::size_t need) const {
    const std::size_t total = state_->cache.unevictable_bytes() + AddressRange{0, need}.whole_pages().size();
    const std::size_t limit = state_->lock_limit;
    const std::size_t needed_limit = limit_for_budget(total, state_->device_count);
    const std::string failure = "cannot pin " + describe_bytes(need) + " of memory: ";
    if (total > budget_within(limit, state_->device_count))
        return failure + explain_lock_limit(limit, needed_limit);
    if (total > budget()) {
        return failure + "the plugin is set to pin at most " + describe_bytes(budget()) + ", and at least " +
               describe_bytes(total) + " is needed. Raise that setting";
    }
    const int error = state_->last_error;
    const std::string cause = std::generic_category().message(error != 0 && error != EDQUOT ? error : ENOMEM);
    if (limit == kUnlimited) {
        return failure + cause +
               ". No locked-memory limit (ulimit -l) applies, so the host is short of memory or the device "
               "of registrations";
    }
    return failure + cause + ". Other pinned memory in this process may be the cause, as " +
           explain_lock_limit(limit, limit + limit_for_budget(need, state_->device_count));
}

std::size_t Memory::budget() const noexcept { return state_->cache.budget(); }

const Keys* Memory::acquire(const void* address, std::size_t size, unsigned access) noexcept {
    return state_->cache.hold(AddressRange::of(address, size), access, true);
}

const Keys* Memory::find(const void* address, std::size_t size, unsigned access) noexcept {
    return state_->cache.hold(AddressRange::of(address, size), access, false);
}

void Memory::release(const Keys* keys) noexcept { state_->cache.release(keys); }

bool Memory::allows_atomic(std::uint64_t address, const RemoteKeys& keys, std::size_t size) noexcept {
    return state_->cache.allows_atomic(AddressRange::of(reinterpret_cast<const void*>(address), size), keys);
}

void Memory::note_unmapped(const void* address, std::size_t size) noexcept {
    state_->cache.note_unmapped(AddressRange::of(address, size));
}

void Memory::collect() noexcept { state_->cache.collect(); }

MemoryCounters Memory::counters() const noexcept { return state_->cache.counters(); }

}  // namespace btl_rdma
