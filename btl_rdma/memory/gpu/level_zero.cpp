// Intel's Level Zero. The structures and numbers are those of ze_api.h.
#include <fcntl.h>

#include "btl_rdma/memory/gpu/runtime.hpp"

namespace btl_rdma {
namespace {

constexpr std::size_t kSmallPageBytes = 64 << 10, kLargePageBytes = 2 << 20;

struct ExportedFile {
    std::uint32_t structure = 0x1a;  // ze_external_memory_export_fd_t
    const void* next = nullptr;
    std::uint32_t kinds = 2;  // a dma-buf
    int file = -1;
};

struct AllocationProperties {
    static constexpr std::uint32_t kDeviceMemory = 2;

    std::uint32_t structure = 0x17;  // ze_memory_allocation_properties_t
    ExportedFile* next = nullptr;
    std::uint32_t kind = 0;
    std::uint64_t id = 0;
    std::uint64_t page_size = 0;
};

class LevelZero final : public GpuRuntime {
  public:
    explicit LevelZero(const VendorLibrary& library)
        : get_properties_(library, "zeMemGetAllocProperties"), get_range_(library, "zeMemGetAddressRange") {}

    // Open MPI does not tell shared allocations, which migrate, from those of the device.
    [[nodiscard]] bool allows_rdma(const void* address) const override {
        AllocationProperties properties;
        return describe(address, properties) && properties.kind == AllocationProperties::kDeviceMemory &&
               export_dma_buf(AddressRange::of(address, 1)).file;
    }

    // The file is that of the whole allocation, and stays the driver's.
    [[nodiscard]] DmaBuf export_dma_buf(AddressRange bytes) const override {
        ExportedFile exported;
        AllocationProperties properties{.next = &exported};
        void* base = nullptr;
        std::size_t size = 0;
        if (!describe(bytes.address(), properties) || !get_range_(*context_, bytes.address(), &base, &size))
            return {};
        UniqueFd file(fcntl(exported.file, F_DUPFD_CLOEXEC, 0));
        // The driver can cut small allocations from a larger buffer, at an offset that it does not tell.
        const std::size_t page = size > kLargePageBytes ? kLargePageBytes : kSmallPageBytes;
        if (!file || lseek(file.get(), 0, SEEK_END) >= static_cast<off_t>(size + page)) return {};
        return {std::move(file), bytes.begin - reinterpret_cast<std::uintptr_t>(base)};
    }

    [[nodiscard]] bool exports_dma_bufs(const std::string& /*pci_address*/) const override { return true; }

  private:
    bool describe(const void* address, AllocationProperties& properties) const {
        return context_ != nullptr && get_properties_(*context_, address, &properties, nullptr);
    }

    // Open MPI has made this context by the time that it has recognised an address.
    void* const* context_ = static_cast<void* const*>(dlsym(RTLD_DEFAULT, "opal_accelerator_ze_context"));
    VendorLibrary::Function<void*, const void*, AllocationProperties*, void**> get_properties_;
    VendorLibrary::Function<void*, const void*, void**, std::size_t*> get_range_;
};

}  // namespace

std::unique_ptr<GpuRuntime> load_level_zero() {
    const VendorLibrary library("libze_loader.so.1");
    return library ? std::make_unique<LevelZero>(library) : nullptr;
}

}  // namespace btl_rdma
