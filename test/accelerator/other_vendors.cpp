// The functions of AMD's HSA runtime and of Intel's Level Zero that the plugin calls.
#include "test/accelerator/gpus.hpp"

namespace btl_rdma::test {
namespace {

constexpr int kInvalidArgument = 0x1001;

struct ExportedFile {
    std::uint32_t structure;
    const void* next;
    std::uint32_t kinds;
    int file;
};

struct AllocationProperties {
    std::uint32_t structure;
    ExportedFile* next;
    std::uint32_t kind;
    std::uint64_t id;
    std::uint64_t page_size;
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int hsa_amd_portable_export_dmabuf(std::uintptr_t address, std::size_t size, int* file,
                                   std::uint64_t* offset) {
    const Allocation* const allocation = gpus().find(address);
    if (allocation == nullptr || address < allocation->begin || address + size > allocation->end ||
        !allocation->can_be_pinned(address, size))
        return kInvalidArgument;
    *offset = address - allocation->first_page;
    *file = allocation->export_from(allocation->first_page);
    return *file >= 0 ? 0 : kInvalidArgument;
}

// The descriptor stays the driver's, so closing it would spoil the next export.
int zeMemGetAllocProperties(const void* context, std::uintptr_t address, void* result, void** /*device*/) {
    auto& properties = *static_cast<AllocationProperties*>(result);
    const Allocation* const allocation = gpus().find(address);
    if (context == nullptr || properties.structure != 0x17 || allocation == nullptr) return kInvalidArgument;
    properties.kind = allocation->kind == StandInGpus::Kind::kDevice ? 2 : 3;
    properties.id = allocation->identity;
    if (properties.next == nullptr) return 0;
    if (properties.next->structure != 0x1a || properties.next->kinds != 2) return kInvalidArgument;
    properties.next->file = allocation->file;
    return 0;
}

int zeMemGetAddressRange(const void* context, std::uintptr_t address, std::uintptr_t* base,
                         std::size_t* size) {
    const Allocation* const allocation = gpus().find(address);
    if (context == nullptr || allocation == nullptr) return kInvalidArgument;
    *base = allocation->begin;
    *size = allocation->end - allocation->begin;
    return 0;
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace btl_rdma::test
