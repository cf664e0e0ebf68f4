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

int Regions::pin(std::span<const Device* const> devices, AddressRange range, unsigned access,
                 Keys& keys) noexcept {
    for (const Device* device : devices) {
        MemoryRegion& region = regions_[device->index];
        region.reset(register_on(*device, range, verbs_access(*device, access)));
        if (!region) {
            const int error = errno != 0 ? errno : ENOMEM;
            unpin();
            return error;
        }
        keys.remote[device->index] = region->rkey;
        keys.local[device->index] = region->lkey;
    }
    return 0;
}

}  // namespace btl_rdma
