#include <cstdlib>

#include "btl_rdma/mca/btl/module.hpp"
#include "btl_rdma/mca/compat/layout.hpp"
#include "btl_rdma/mca/compat/mpi_events.hpp"
#include "btl_rdma/mca/fallback.hpp"
#include "btl_rdma/mca/params/parameters.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/report/report.hpp"
#include "btl_rdma/mca/report/variables.hpp"
#include "btl_rdma/mca/runtime.hpp"

namespace btl_rdma {
namespace {

int register_component() noexcept {
    if (const Difference difference = difference_in_opal()) {
        report_mismatch("BTL", *difference, job_asks_for_plugin("btl"));
        return OPAL_ERR_NOT_AVAILABLE;
    }
    reset_module();
    register_parameters();
    forget_fallbacks();
    register_variables();
    return OPAL_SUCCESS;
}

int open_component() noexcept {
    open_report();
    watch_mpi_events({.on_initialized = []() noexcept { on_pml_chosen(); },
                      .on_finalizing = report_finalizing,
                      // A program that leaves MPI_T open keeps the component from being closed.
                      .on_finalized =
                          []() noexcept {
                              if (has_mpi_ended()) end_report();
                          }});
    return OPAL_SUCCESS;
}

int close_component() noexcept {
    stop_plugin();
    return OPAL_SUCCESS;
}

mca_btl_base_module_t** initialize(int* count, bool /*has_progress_threads*/, bool has_threads) noexcept {
    *count = 0;
    // The framework frees the array.
    Owner<void, free> modules(std::malloc(sizeof(void*)));
    if (!modules || !start_plugin(has_threads || opal_using_threads())) return nullptr;
    *count = 1;
    return new (modules.release()) mca_btl_base_module_t* {&module};
}

}  // namespace
}  // namespace btl_rdma

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
mca_btl_base_component_t mca_btl_rdma_component = {
    .btl_version =
        {
            MCA_BTL_DEFAULT_VERSION("rdma"),
            .mca_open_component = btl_rdma::open_component,
            .mca_close_component = btl_rdma::close_component,
            .mca_register_component_params = btl_rdma::register_component,
        },
    .btl_init = btl_rdma::initialize,
};
