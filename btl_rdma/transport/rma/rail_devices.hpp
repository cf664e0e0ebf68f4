#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <span>

#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma {

// Smaller transfers keep to the primary connection.
constexpr std::size_t kStripingBytes = 256 * 1024;

// The local devices that a transfer to one peer is expected to take, and so the ones on which its buffer is
// registered. Any thread may read them. If they turn out wrong, the transfer is only slower.
class RailDevices {
  public:
    [[nodiscard]] DeviceSet for_transfer(std::size_t bytes) const {
        const std::size_t set = bytes < kStripingBytes ? 0 : bytes < kFewRails * kStripingBytes ? 1 : 2;
        return sets_.load(std::memory_order_relaxed) >> set * kMaxDevices & kAllDevices;
    }

    // Takes the device of each rail, that of the primary connection first. `further` are those of any rails
    // that are not known yet.
    void set(std::span<const std::uint8_t> rails, DeviceSet further) {
        const auto of_first = [&](std::size_t count) {
            std::uint32_t devices = 0;
            for (const std::uint8_t device : rails.first(std::min(count, rails.size())))
                devices |= only_device(device);
            return devices;
        };
        sets_.store(of_first(1) | (of_first(kFewRails) | further) << kMaxDevices |
                        (of_first(rails.size()) | further) << 2 * kMaxDevices,
                    std::memory_order_relaxed);
    }

  private:
    static constexpr std::size_t kFewRails = 4;

    // Three sets: for transfers that take one rail, a few, and all.
    std::atomic<std::uint32_t> sets_{UINT32_MAX};
    static_assert(3 * kMaxDevices <= 32);
};

}  // namespace btl_rdma
