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

    // For a message in the memory of a GPU, to which those devices are `nearest`.
    [[nodiscard]] DeviceSet for_gpu(DeviceSet nearest, std::size_t bytes) const {
        const DeviceSet usual = for_transfer(bytes), working = for_transfer(SIZE_MAX) & nearest;
        const DeviceSet chosen = (usual & nearest) != 0 ? usual & nearest : working != 0 ? working : usual;
        return chosen | asked_.load(std::memory_order_relaxed);
    }

    // The peer has found that a key on the device would give it a better rail. `set` must follow.
    void note_asked(std::uint8_t device) { asked_ |= only_device(device); }
    // Takes the device of each rail, that of the primary connection first. `further` are those of any rails
    // that are not known yet.
    void set(std::span<const std::uint8_t> rails, DeviceSet further) {
        const auto of_first = [&](std::size_t count) {
            std::uint32_t devices = asked_;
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
    std::atomic<DeviceSet> asked_{0};
    static_assert(3 * kMaxDevices <= 32);
};

}  // namespace btl_rdma
