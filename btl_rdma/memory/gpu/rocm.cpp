// AMD's HSA runtime, as hsa_ext_amd.h declares it.
#include "btl_rdma/memory/gpu/runtime.hpp"

namespace btl_rdma {
namespace {

class Rocm final : public GpuRuntime {
  public:
    explicit Rocm(const VendorLibrary& library) : export_(library, "hsa_amd_portable_export_dmabuf") {}

    [[nodiscard]] DmaBuf export_dma_buf(AddressRange bytes) const override {
        int file = -1;
        std::uint64_t offset = 0;
        if (!export_(bytes.address(), bytes.size(), &file, &offset)) return {};
        return {UniqueFd(file), offset};
    }

    [[nodiscard]] bool exports_dma_bufs(const std::string& /*pci_address*/) const override {
        return export_.exists();
    }

  private:
    VendorLibrary::Function<const void*, std::size_t, int*, std::uint64_t*> export_;
};

}  // namespace

std::unique_ptr<GpuRuntime> load_rocm() {
    const VendorLibrary library("libhsa-runtime64.so.1");
    return library ? std::make_unique<Rocm>(library) : nullptr;
}

}  // namespace btl_rdma
