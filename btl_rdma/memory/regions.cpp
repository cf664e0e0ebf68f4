#include "btl_rdma/memory/regions.hpp"

namespace btl_rdma {
namespace {

#ifdef IBV_ACCESS_OPTIONAL_FIRST
constexpr unsigned kVerbsRelaxedOrder = IBV_ACCESS_RELAXED_ORDERING;
#else
constexpr unsigned kVerbsRelaxedOrder = 0;
#endif

ibv_mr* register_on(const Device& device, AddressRange range, unsigned flags) {
    errno = 0;
    ibv_mr* region = ibv_reg_mr(device.domain.get(), range.address(), range.size(), flags);
    if (region != nullptr || (flags & kVerbsRelaxedOrder) == 0 || errno == ENOMEM || errno == EFAULT)
        return region;
    return ibv_reg_mr(device.domain.get(), range.address(), range.size(), flags & ~kVerbsRelaxedOrder);
}

}  // namespace

unsigned verbs_access(const Device& device, unsigned access) {
    unsigned flags = 0;
    if ((access & (kLocalWrite | kReadSink | kRemoteWrite | kRemoteAtomic)) != 0)
        flags |= IBV_ACCESS_LOCAL_WRITE;
    if ((access & kRemoteRead) != 0) flags |= IBV_ACCESS_REMOTE_READ;
    if ((access & kRemoteWrite) != 0 ||
        ((access & kReadSink) != 0 && device.capabilities.read_sink_needs_remote_write))
        flags |= IBV_ACCESS_REMOTE_WRITE;
    if ((access & kRemoteAtomic) != 0 && device.limits.atomic_cap != IBV_ATOMIC_NONE)
        flags |= IBV_ACCESS_REMOTE_ATOMIC;
    if ((access & kRelaxedOrder) != 0) flags |= kVerbsRelaxedOrder;
    return flags;
}

int Regions::pin(std::span<const Device* const> devices, DeviceSet wanted, AddressRange range,
                 unsigned access, Keys& keys) noexcept {
    std::array<MemoryRegion, kMaxDevices> added;
    for (const Device* device : devices) {
        const std::uint8_t index = device->index;
        if ((wanted & only_device(index)) == 0 || regions_[index] || device->is_retired) continue;
        added[index].reset(register_on(*device, range, verbs_access(*device, access)));
        if (!added[index]) return errno != 0 ? errno : ENOMEM;
    }
    for (std::size_t index = 0; index < kMaxDevices; ++index) {
        if (regions_[index]) continue;
        keys.remote[index] = added[index] ? added[index]->rkey : kNoKey;
        keys.local[index] = added[index] ? added[index]->lkey : kNoKey;
        regions_[index] = std::move(added[index]);
    }
    return 0;
}

}  // namespace btl_rdma
