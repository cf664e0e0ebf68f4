// What a GPU's place in the host means for RDMA, for the plugin and btl-rdma-info alike.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "btl_rdma/fabric/host/pci_tree.hpp"
#include "btl_rdma/fabric/port.hpp"

namespace btl_rdma {

// The devices that are nearest to the GPU, of those with a port that is up and no mere fallback. If the tree
// does not know the GPU, that is all of them.
DeviceSet nearest_devices(const Fabric& fabric, const PciTree& tree, const std::string& gpu_address);

// How much of the GPU's memory one of so many processes may register. Adapters reach that memory through a
// window on the PCI bus, the BAR, which may be far smaller than the memory and has other users.
std::size_t share_of_bar(const Fabric& fabric, const std::string& gpu_address, std::uint32_t processes);

}  // namespace btl_rdma
