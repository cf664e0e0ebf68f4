#include "btl_rdma/memory/gpu/placement.hpp"

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "btl_rdma/fabric/host/sysfs.hpp"

namespace btl_rdma {
namespace {

constexpr std::size_t kUsualSmallBarBytes = 256 << 20;

// Empty for a software device.
std::string pci_address_of(const Device& device) {
    std::error_code ignored;
    return std::filesystem::read_symlink(std::string(device.context->device->ibdev_path) + "/device", ignored)
        .filename();
}

// Each line of the file has a region's first address, its last, and its flags. 0 if it cannot be read.
std::size_t largest_bar_of(const std::string& directory) {
    constexpr int kBars = 6;
    std::istringstream lines(read_attribute(directory + "/resource"));
    std::uint64_t largest = 0, first = 0, last = 0, flags = 0;
    for (int bar = 0; bar < kBars && lines >> std::hex >> first >> last >> flags; ++bar) {
        if (last > first) largest = std::max(largest, last - first + 1);
    }
    return largest;
}

}  // namespace

DeviceSet nearest_devices(const Fabric& fabric, const PciTree& tree, const std::string& gpu_address) {
    const auto is_working = [](const Port& port) { return port.is_up && !port.device->is_retired; };
    std::uint32_t fastest = 0;
    for (const Port& port : fabric.ports) {
        if (is_working(port)) fastest = std::max(fastest, port.megabits_per_second);
    }
    DeviceSet nearest = 0;
    unsigned least = PciTree::kUnknownDistance;
    for (const Port& port : fabric.ports) {
        if (!is_working(port) || is_much_slower(port.megabits_per_second, fastest)) continue;
        const unsigned distance = tree.distance(gpu_address, pci_address_of(*port.device));
        if (distance < least) nearest = 0;
        least = std::min(least, distance);
        if (distance == least) nearest |= only_device(port.device_index);
    }
    return nearest;
}

std::size_t share_of_bar(const Fabric& fabric, const std::string& gpu_address, std::uint32_t processes) {
    const std::size_t bar =
        largest_bar_of(fabric.devices.front()->sysfs_root() + "/bus/pci/devices/" + gpu_address);
    return (bar != 0 ? bar : kUsualSmallBarBytes) / 2 / processes;
}

}  // namespace btl_rdma
