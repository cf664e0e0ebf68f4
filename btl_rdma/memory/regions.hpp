#pragma once

#include <array>
#include <span>

#include "btl_rdma/memory/range.hpp"
#include "btl_rdma/memory/registration.hpp"

namespace btl_rdma {

// The ibv_access_flags that give a set of Access bits on this device.
unsigned verbs_access(const Device& device, unsigned access);

// One range's memory regions, at most one on each device.
class Regions {
  public:
    // Registers the range on each of the `wanted` devices that lacks it and is not retired, and fills in
    // `keys`. Returns 0, or an error number with nothing added.
    int pin(std::span<const Device* const> devices, DeviceSet wanted, AddressRange range, unsigned access,
            Keys& keys) noexcept;
    void unpin() noexcept { regions_ = {}; }

  private:
    std::array<MemoryRegion, kMaxDevices> regions_;
};

}  // namespace btl_rdma
