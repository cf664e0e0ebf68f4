// Accelerator components for an Open MPI 5.0 that was built with none. They go by the three vendors' names,
// and all stand on the stand-in libcuda. Open MPI 4.1 has no such interface.
#include "btl_rdma/mca/compat/open_mpi.hpp"

#if BTL_RDMA_OMPI_SERIES != 4
#include "test/accelerator/cuda.hpp"
#include "test/accelerator/standin.hpp"

extern "C" {
#include "opal/mca/accelerator/accelerator.h"
#include "opal/mca/accelerator/base/base.h"

extern opal_accelerator_base_module_t opal_accelerator_null_module;
#pragma GCC visibility push(default)
extern opal_accelerator_base_component_t mca_accelerator_cuda_component, mca_accelerator_rocm_component,
    mca_accelerator_ze_component;
const void* opal_accelerator_ze_context = &opal_accelerator_ze_context;
#pragma GCC visibility pop
}

namespace btl_rdma::test {
namespace {

std::uintptr_t number_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }
int status_of(int result) { return result == kSuccess ? OPAL_SUCCESS : OPAL_ERROR; }

bool is_rocm() {
    return std::string_view(opal_accelerator_base_selected_component.base_version.mca_component_name) ==
           "rocm";
}

int check_address(const void* address, int* gpu, std::uint64_t* flags) {
    int is_managed = 0;
    *gpu = MCA_ACCELERATOR_NO_DEVICE_ID;
    *flags = 0;
    if (cuPointerGetAttribute(gpu, kOrdinal, number_of(address)) != kSuccess) return 0;
    cuPointerGetAttribute(&is_managed, kIsManaged, number_of(address));
    if (is_managed != 0) *flags = MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY;
    CudaContext* context = nullptr;
    cuCtxGetCurrent(&context);
    if (context == nullptr) cuDevicePrimaryCtxRetain(&context, *gpu);
    cuCtxSetCurrent(context);
    return 1;
}

int copy(int /*to_gpu*/, int /*from_gpu*/, void* to, const void* from, std::size_t size,
         opal_accelerator_transfer_type_t direction) {
    // The real component for ROCm does this, and the stand-in's memory then faults.
    if (is_rocm() && direction == MCA_ACCELERATOR_TRANSFER_HTOD && size <= (1 << 20))
        std::memcpy(to, from, size);
    return status_of(cuMemcpyAsync(number_of(to), number_of(from), size, nullptr));
}

int get_buffer_id(int /*gpu*/, const void* address, opal_accelerator_buffer_id_t* id) {
    const int is_on = 1;
    return status_of(cuPointerGetAttribute(id, kBufferId, number_of(address)) +
                     cuPointerSetAttribute(&is_on, kSyncMemops, number_of(address)));
}

opal_accelerator_base_module_t* start() {
    static opal_accelerator_base_module_t module = opal_accelerator_null_module;
    module.check_addr = check_address;
    module.mem_copy = module.mem_move = copy;
    module.get_buffer_id = get_buffer_id;
    module.get_address_range = [](int, const void* address, void** base, std::size_t* size) {
        return status_of(
            cuMemGetAddressRange_v2(reinterpret_cast<std::uintptr_t*>(base), size, number_of(address)));
    };
    module.get_device_pci_attr = [](int gpu, opal_accelerator_pci_attr_t* place) -> int {
        *place = {0, static_cast<std::uint8_t>(StandInGpus::kFirstBus + gpu), 0, 0};
        return OPAL_SUCCESS;
    };
    module.host_register = [](int, void* address, std::size_t size) {
        return status_of(cuMemHostRegister_v2(address, size, 0));
    };
    module.host_unregister = [](int, void* address) { return status_of(cuMemHostUnregister(address)); };
    return &module;
}

constexpr opal_accelerator_base_component_t component_named(std::string_view name) noexcept {
    opal_accelerator_base_component_t component{};
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
    component.base_version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0};
    std::ranges::copy(name, component.base_version.mca_component_name);
    component.accelerator_init = start;
    component.accelerator_finalize = [](opal_accelerator_base_module_t*) {};
    return component;
}

}  // namespace
}  // namespace btl_rdma::test

opal_accelerator_base_component_t mca_accelerator_cuda_component = btl_rdma::test::component_named("cuda");
opal_accelerator_base_component_t mca_accelerator_rocm_component = btl_rdma::test::component_named("rocm");
opal_accelerator_base_component_t mca_accelerator_ze_component = btl_rdma::test::component_named("ze");
#endif
