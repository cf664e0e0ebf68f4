// The host's PCI devices and the switches between them. An address is written as in "0000:17:00.0".
#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

struct hwloc_topology;

namespace btl_rdma {

inline std::string pci_address(unsigned domain, unsigned bus, unsigned device, unsigned function) {
    std::array<char, 40> text{};
    std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", domain, bus, device, function);
    return text.data();
}

enum class GpuVendor : std::uint16_t { kNvidia = 0x10de, kAmd = 0x1002, kIntel = 0x8086 };

struct PciGpu {
    std::string address;
    GpuVendor vendor;
};

// In a build without hwloc, or if hwloc fails, the tree is empty.
class PciTree {
  public:
    static constexpr unsigned kUnknownDistance = 255;

    // Reads all of the host's PCI devices, which is slow.
    PciTree();

    [[nodiscard]] std::vector<PciGpu> gpus() const;
    // How many levels above `from` its way to `to` turns downwards: at a switch, a root complex, a socket or
    // the machine.
    [[nodiscard]] unsigned distance(const std::string& from, const std::string& to) const;

  private:
    std::shared_ptr<hwloc_topology> topology_;
};

}  // namespace btl_rdma
