#include <cctype>
#include <cstdlib>
#include <string>

#include "btl_rdma/mca/btl/module.hpp"
#include "btl_rdma/mca/fallback.hpp"
#include "btl_rdma/mca/params/parameters.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/report/variables.hpp"
#include "btl_rdma/mca/runtime.hpp"

namespace btl_rdma {
namespace {

// The loader does not compare the BTL interface's version, and the series differ in every structure.
bool is_in_own_series() {
    const std::string version = opal_version_string;
    const bool is_version = version.size() > 1 && std::isdigit(version[0]) != 0 && version[1] == '.';
    if (!is_version || version.starts_with(kOpenMpiSeries)) return true;
    say(std::string("this plugin was built for Open MPI ") + kOpenMpiSeries + ", but the job runs " +
        version + ". It is not used; build it again for that version.");
    return false;
}

int register_component() noexcept {
    if (!is_in_own_series()) return OPAL_ERR_NOT_AVAILABLE;
    reset_module();
    register_parameters();
    reset_fallback_warning();
    register_variables();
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
            .mca_close_component = btl_rdma::close_component,
            .mca_register_component_params = btl_rdma::register_component,
        },
    .btl_init = btl_rdma::initialize,
};
