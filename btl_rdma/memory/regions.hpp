#pragma once

#include <array>
#include <span>

#include "btl_rdma/memory/range.hpp"
#include "btl_rdma/memory/registration.hpp"

namespace btl_rdma {

unsigned verbs_access(const Device& device, unsigned access);

// One range's memory regions, one on each device.
class Regions {
  public:
    // Returns 0, or an error number with nothing registered.
    int pin(std::span<const Device* const> devices, AddressRange range, unsigned access, Keys& keys) noexcept;
    void unpin() noexcept { regions_ = {}; }

  private:
    std::array<MemoryRegion, kMaxDevices> regions_;
};

}  // namespace btl_rdma
