#include "btl_rdma/mca/accelerator.hpp"

#include <string_view>

#include "btl_rdma/mca/compat/open_mpi.hpp"

#if BTL_RDMA_OMPI_SERIES == 4

const btl_rdma::Accelerator* btl_rdma::find_accelerator() { return nullptr; }

#else

extern "C" {
#include "opal/mca/accelerator/accelerator.h"
#include "opal/mca/accelerator/base/base.h"
}

namespace btl_rdma {
namespace {

class OpenMpiAccelerator final : public Accelerator {
  public:
    // An error counts as yes: a copy through the runtime then fails cleanly, where the processor might crash.
    [[nodiscard]] bool owns(const void* address) const noexcept override {
        int device = 0;
        std::uint64_t flags = 0;
        return opal_accelerator.check_addr(address, &device, &flags) != 0;
    }

    [[nodiscard]] bool copy(void* to, const void* from, std::size_t size) const noexcept override {
        // Asking also gives a thread that is new to the runtime the context of that memory.
        const bool is_to_device = owns(to), is_from_device = owns(from);
        const auto direction = !is_from_device ? MCA_ACCELERATOR_TRANSFER_HTOD
                               : is_to_device  ? MCA_ACCELERATOR_TRANSFER_DTOD
                                               : MCA_ACCELERATOR_TRANSFER_DTOH;
        return opal_accelerator.mem_copy(MCA_ACCELERATOR_NO_DEVICE_ID, MCA_ACCELERATOR_NO_DEVICE_ID, to, from,
                                         size, direction) == OPAL_SUCCESS;
    }
};

}  // namespace

const Accelerator* find_accelerator() {
    static const Accelerator* const accelerator = new OpenMpiAccelerator;  // threads may outlast `exit`
    const std::string_view name = opal_accelerator_base_selected_component.base_version.mca_component_name;
    return name.empty() || name == "null" ? nullptr : accelerator;
}

}  // namespace btl_rdma

#endif
