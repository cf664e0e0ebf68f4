#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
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
        const auto sets = std::bit_cast<Sets>(sets_.load(std::memory_order_relaxed));
        if (bytes < kStripingBytes) return sets.front();
        return sets[std::min<std::size_t>(std::bit_width(bytes / kStripingBytes), sets.size() - 1)];
    }

    // Takes the device of each rail, that of the primary connection first. `further` are those of any rails
    // that are not known yet.
    void set(std::span<const std::uint8_t> rails, DeviceSet further) {
        Sets sets{0, further, further, further};
        for (std::size_t rail = 0; rail < rails.size(); ++rail) {
            for (std::size_t size = 0; size < sets.size(); ++size) {
                if (rail < 1U << size || size == sets.size() - 1) sets[size] |= only_device(rails[rail]);
            }
        }
        sets_.store(std::bit_cast<std::uint32_t>(sets), std::memory_order_relaxed);
    }

  private:
    using Sets = std::array<DeviceSet, 4>;  // for transfers that can fill one rail, two, four, and more

    std::atomic<std::uint32_t> sets_{UINT32_MAX};
};

}  // namespace btl_rdma
