#include "btl_rdma/mca/compat/mpi_events.hpp"

#include "btl_rdma/mca/compat/open_mpi_pml.hpp"

extern "C" {
#include "ompi/mca/hook/base/base.h"
#include "ompi/runtime/params.h"
}

namespace btl_rdma {
namespace {

// Open MPI keeps its address, which stays good since the plugin is never unloaded.
ompi_hook_base_component_t hook;
void (*on_initialized)() noexcept = nullptr;

}  // namespace

void watch_mpi_events(const MpiEvents& events) {
    // A tool may open the BTLs without starting MPI.
    if (!mca_base_framework_is_open(&ompi_hook_base_framework)) return;
    on_initialized = events.on_initialized;
    hook.hookm_mpi_init_bottom = [](int /*argc*/, char** /*argv*/, int /*requested*/, int* /*provided*/) {
        on_initialized();
    };
    hook.hookm_mpi_finalize_top = events.on_finalizing;
    hook.hookm_mpi_finalize_bottom = events.on_finalized;
    ompi_hook_base_register_callbacks(&hook);
}

std::string chosen_pml() { return mca_pml_base_selected_component.pmlm_version.mca_component_name; }

bool has_mpi_ended() { return !ompi_rte_initialized; }

bool tolerates_dead_ranks() {
#if BTL_RDMA_HAS_FAULT_TOLERANCE
    return ompi_ftmpi_enabled;
#else
    return false;
#endif
}

}  // namespace btl_rdma
