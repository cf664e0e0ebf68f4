#include "btl_rdma/mca/accelerator.hpp"

#include <string_view>

#include "btl_rdma/fabric/host/pci_tree.hpp"
#include "btl_rdma/mca/compat/open_mpi.hpp"

#if BTL_RDMA_OMPI_SERIES == 4

bool btl_rdma::has_accelerator() { return false; }
std::unique_ptr<btl_rdma::Accelerator> btl_rdma::make_accelerator() { return nullptr; }

#else

extern "C" {
#include "opal/mca/accelerator/accelerator.h"
#include "opal/mca/accelerator/base/base.h"
}

namespace btl_rdma {
namespace {

constexpr int kAnyGpu = MCA_ACCELERATOR_NO_DEVICE_ID;

std::string_view selected_component() {
    return opal_accelerator_base_selected_component.base_version.mca_component_name;
}

class OpenMpiAccelerator final : public Accelerator {
  public:
    [[nodiscard]] std::string component() const override { return std::string(selected_component()); }

    // Asking also gives a thread that is new to the runtime the context of that memory.
    [[nodiscard]] std::optional<GpuPlace> locate(const void* address) const noexcept override {
        int gpu = kAnyGpu;
        std::uint64_t flags = 0;
        const int answer = opal_accelerator.check_addr(address, &gpu, &flags);
        if (answer == 0) return std::nullopt;
        // After an error it is staged, since a copy through the runtime fails cleanly, where the processor
        // might crash.
        return GpuPlace{gpu, answer < 0 || gpu < 0 || (flags & MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY) != 0};
    }

    // On CUDA and ROCm this also sets the attribute SYNC_MEMOPS, by which the runtime's own copies have ended
    // before an adapter reads their result.
    [[nodiscard]] std::optional<std::uint64_t> identity_of(int gpu,
                                                           const void* address) const noexcept override {
        opal_accelerator_buffer_id_t identity = 0;
        if (opal_accelerator.get_buffer_id(gpu, address, &identity) != OPAL_SUCCESS) return std::nullopt;
        return identity;
    }

    [[nodiscard]] AddressRange allocation_of(int gpu, const void* address) const noexcept override {
        void* base = nullptr;
        std::size_t size = 0;
        if (opal_accelerator.get_address_range(gpu, address, &base, &size) != OPAL_SUCCESS) return {};
        return AddressRange::of(base, size);
    }

    [[nodiscard]] std::string pci_address_of(int gpu) const override {
        opal_accelerator_pci_attr_t place{};
        if (opal_accelerator.get_device_pci_attr(gpu, &place) != OPAL_SUCCESS) return std::to_string(gpu);
        return pci_address(place.domain_id, place.bus_id, place.device_id, place.function_id);
    }

    [[nodiscard]] bool lock_pages(AddressRange range) const noexcept override {
        return opal_accelerator.host_register(kAnyGpu, range.address(), range.size()) == OPAL_SUCCESS;
    }
    void unlock_pages(AddressRange range) const noexcept override {
        opal_accelerator.host_unregister(kAnyGpu, range.address());
    }

  private:
    [[nodiscard]] bool copy_by_runtime(void* to, const void* from, std::size_t size) const noexcept override {
        const std::optional<GpuPlace> sink = locate(to), source = locate(from);
        // Told the direction, the component for ROCm has the processor make small copies itself.
        return opal_accelerator.mem_copy(sink ? sink->gpu : kAnyGpu, source ? source->gpu : kAnyGpu, to, from,
                                         size, MCA_ACCELERATOR_TRANSFER_UNSPEC) == OPAL_SUCCESS;
    }
};

}  // namespace

bool has_accelerator() { return !selected_component().empty() && selected_component() != "null"; }

std::unique_ptr<Accelerator> make_accelerator() {
    return has_accelerator() ? std::make_unique<OpenMpiAccelerator>() : nullptr;
}

}  // namespace btl_rdma

#endif
