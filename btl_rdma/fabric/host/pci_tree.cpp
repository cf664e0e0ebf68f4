#include "btl_rdma/fabric/host/pci_tree.hpp"

#include "btl_rdma_config.h"

#if BTL_RDMA_HAVE_HWLOC
#include "btl_rdma/fabric/host/topology.hpp"

namespace btl_rdma {
namespace {

bool is_gpu(const hwloc_obj_attr_u::hwloc_pcidev_attr_s& device) {
    constexpr unsigned kDisplayClass = 0x03, kAcceleratorClass = 0x12;
    const unsigned kind = device.class_id >> 8;
    switch (static_cast<GpuVendor>(device.vendor_id)) {
        case GpuVendor::kNvidia:
        case GpuVendor::kAmd:
            return kind == kDisplayClass || kind == kAcceleratorClass;
        case GpuVendor::kIntel:
            // The one on bus 0 is part of the processor, and has no memory of its own.
            return kind == kDisplayClass && device.bus != 0;
    }
    return false;
}

}  // namespace

PciTree::PciTree() : topology_(load_topology({HWLOC_OBJ_BRIDGE, HWLOC_OBJ_PCI_DEVICE})) {}

std::vector<PciGpu> PciTree::gpus() const {
    std::vector<PciGpu> gpus;
    hwloc_obj* each = nullptr;
    while (topology_ && (each = hwloc_get_next_pcidev(topology_.get(), each)) != nullptr) {
        const auto& device = each->attr->pcidev;
        if (is_gpu(device))
            gpus.push_back({pci_address(device.domain, device.bus, device.dev, device.func),
                            static_cast<GpuVendor>(device.vendor_id)});
    }
    return gpus;
}

unsigned PciTree::distance(const std::string& from, const std::string& to) const {
    if (!topology_) return kUnknownDistance;
    const hwloc_obj* const target = hwloc_get_pcidev_by_busidstring(topology_.get(), to.c_str());
    const hwloc_obj* turn = hwloc_get_pcidev_by_busidstring(topology_.get(), from.c_str());
    for (unsigned levels = 0; turn != nullptr; turn = turn->parent, ++levels) {
        for (const hwloc_obj* above = target; above != nullptr; above = above->parent) {
            if (above == turn) return levels;
        }
    }
    return kUnknownDistance;
}

}  // namespace btl_rdma

#else

namespace btl_rdma {

PciTree::PciTree() = default;
std::vector<PciGpu> PciTree::gpus() const { return {}; }
unsigned PciTree::distance(const std::string& /*from*/, const std::string& /*to*/) const {
    return kUnknownDistance;
}

}  // namespace btl_rdma

#endif
