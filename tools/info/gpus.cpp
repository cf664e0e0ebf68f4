#include "tools/info/gpus.hpp"

#include <algorithm>
#include <filesystem>

#include "btl_rdma/fabric/name_list.hpp"
#include "btl_rdma/memory/gpu/placement.hpp"
#include "btl_rdma/memory/gpu/regions.hpp"

namespace btl_rdma::tools {
namespace {

struct Vendor {
    GpuVendor id;
    const char* name;
    const char* component;                 // of Open MPI
    std::vector<const char*> peer_memory;  // in sysfs, any of which shows a peer-memory driver
    const char* remedy;
};

const Vendor& vendor_of(const PciGpu& gpu) {
    static const std::vector<Vendor> vendors{
        {GpuVendor::kNvidia,
         "NVIDIA",
         "cuda",
         {"module/nvidia_peermem", "kernel/mm/memory_peers/nv_mem", "kernel/mm/memory_peers/nv_mem_nc"},
         "Use NVIDIA's open kernel modules with CUDA 11.7 or later, or run \"modprobe nvidia-peermem\""},
        {GpuVendor::kAmd,
         "AMD",
         "rocm",
         {"kernel/mm/memory_peers/amdkfd", "kernel/memory_peers/amdkfd"},
         "Install ROCm 5.6 or later, and put libhsa-runtime64.so.1 on the path of libraries"},
        {GpuVendor::kIntel,
         "Intel",
         "ze",
         {},
         "Install Level Zero, and put libze_loader.so.1 on the path of libraries"}};
    return *std::ranges::find(vendors, gpu.vendor, &Vendor::id);
}

void choose_way(SurveyedGpu& gpu, const Vendor& vendor, const std::vector<const Device*>& nearest,
                const Site& site) {
    const auto settle = [&](const char* way, std::string cause = "", std::string remedy = "") {
        gpu.way = way;
        gpu.cause = std::move(cause);
        gpu.remedy = std::move(remedy);
    };
    const std::string component = vendor.component;
    if (!site.may_select("accelerator", component)) {
        return settle("none", "this Open MPI cannot select the accelerator component " + component,
                      "Use Open MPI 5.0 or later, built with support for " + component +
                          ", and check its setting \"accelerator\"");
    }
    if (component == "cuda" && parse_truth(site.parameter("opal_built_with_cuda_support")) == true &&
        parse_truth(site.parameter("opal_cuda_support")) == false)
        return settle("none", "Open MPI's support for CUDA is switched off", "Set opal_cuda_support=1");
    if (nearest.empty()) return settle("none", "the plugin uses no port", "See the findings below");
    if (site.settings().memory.gpu.mode != GpuMode::kAuto)
        return settle("staging", "btl_rdma_gpu is " + site.parameter("btl_rdma_gpu"),
                      "Set btl_rdma_gpu=auto");

    const bool is_exported = load_gpu_runtime(component)->exports_dma_bufs(gpu.pci_address);
    if (is_exported && std::ranges::any_of(nearest, [](const Device* each) { return takes_dma_bufs(*each); }))
        return settle("dma-buf");
    const Device& device = *nearest.front();
    if (device.capabilities.is_software)
        return settle("staging", device.name + " is a software device", "Use an RDMA adapter");
    if (std::ranges::any_of(vendor.peer_memory, [&](const char* path) {
            return access((device.sysfs_root() + "/" + path).c_str(), F_OK) == 0;
        }))
        return settle("peer memory");
    if (!is_exported) {
        return settle("staging", "the GPU's runtime exports no dma-buf, and no peer-memory driver is loaded",
                      vendor.remedy);
    }
    settle(
        "staging", device.name + " takes no dma-buf, and no peer-memory driver is loaded",
        "Use Linux 5.12 and rdma-core 34 or later, with an adapter whose driver takes dma-bufs; or load the "
        "GPU vendor's peer-memory driver");
}

}  // namespace

std::vector<SurveyedGpu> survey_gpus(const Survey& survey, const Site& site) {
    const PciTree tree;
    std::vector<SurveyedGpu> gpus;
    for (const PciGpu& each : tree.gpus()) {
        const Vendor& vendor = vendor_of(each);
        SurveyedGpu& gpu = gpus.emplace_back(SurveyedGpu{each.address, vendor.name, {}, {}});
        const DeviceSet set = nearest_devices(survey.fabric, tree, each.address);
        std::vector<const Device*> nearest;
        for (const auto& device : survey.fabric.devices) {
            if ((set & only_device(device->index)) == 0) continue;
            nearest.push_back(device.get());
            gpu.nearest.push_back(device->name);
        }
        choose_way(gpu, vendor, nearest, site);
    }
    return gpus;
}

std::string as_text(const SurveyedGpu& gpu) {
    std::string text = "GPU " + gpu.pci_address + ": " + gpu.vendor + "\n";
    text += "  nearest   " + (gpu.nearest.empty() ? "none" : join_names(gpu.nearest)) + "\n";
    text += "  way       " + gpu.way;
    return text + (gpu.cause.empty() ? "\n" : ": " + gpu.cause + "\n  remedy    " + gpu.remedy + "\n");
}

Json as_json(const SurveyedGpu& gpu) {
    Json nearest = Json::array(), json = Json::object();
    for (const std::string& name : gpu.nearest) nearest.add(name);
    json.set("pci_address", gpu.pci_address).set("vendor", gpu.vendor).set("nearest_devices", nearest);
    json.set("way", gpu.way).set("reason", gpu.cause.empty() ? Json() : Json(gpu.cause));
    return json.set("remedy", gpu.remedy.empty() ? Json() : Json(gpu.remedy));
}

}  // namespace btl_rdma::tools
