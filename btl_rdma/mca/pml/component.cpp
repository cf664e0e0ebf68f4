#include <cstdlib>
#include <stdexcept>
#include <string>

#include "btl_rdma/mca/pml/layout.hpp"
#include "btl_rdma/mca/pml/message.hpp"
#include "btl_rdma/mca/pml/module.hpp"
#include "btl_rdma/parameters/unexpected_limit.hpp"

extern "C" {
[[gnu::visibility("default")]] extern mca_pml_base_component_t mca_pml_rdma_component;
}

namespace btl_rdma::pml {
namespace {

// Open MPI considers this component only if it is the first name in the parameter "pml", and then no other.
constexpr int kPriority = 30;

// It is a text, so that it is read like the BTL's sizes.
char* limit_text = nullptr;

int register_component() noexcept {
    const bool is_asked_for = job_asks_for_plugin("pml");
    const Difference in_opal = difference_in_opal();
    if (in_opal && !is_asked_for) return OPAL_ERR_NOT_AVAILABLE;  // the BTL says so
    if (const Difference difference = in_opal ? in_opal : difference_in_mpi_layer()) {
        report_mismatch("PML", *difference, is_asked_for);
        return OPAL_ERR_NOT_AVAILABLE;
    }
    limit_text = const_cast<char*>(kDefaultUnexpectedLimit);  // Open MPI makes its own copy
    mca_base_component_var_register(&mca_pml_rdma_component.pmlm_version, "unexpected_limit",
                                    "The memory that a process may fill with messages that it has not asked "
                                    "for yet. Above it, senders keep "
                                    "their messages until they are received",
                                    MCA_BASE_VAR_TYPE_STRING, nullptr, 0, {}, OPAL_INFO_LVL_4,
                                    MCA_BASE_VAR_SCOPE_READONLY, &limit_text);
    return OPAL_SUCCESS;
}

int open_component() noexcept { return mca_base_framework_open(&ompi_bml_base_framework, {}); }
int close_component() noexcept { return mca_base_framework_close(&ompi_bml_base_framework); }

mca_pml_base_module_t* initialize(int* priority, bool has_progress_threads, bool has_threads) noexcept try {
    const std::size_t limit =
        parse_unexpected_limit(limit_text != nullptr ? limit_text : kDefaultUnexpectedLimit);
    if (mca_bml_base_init(has_progress_threads, has_threads) != OMPI_SUCCESS) return nullptr;
    start(has_threads, limit);
    *priority = kPriority;
    return make_module();
} catch (const std::exception& error) {
    destroy_state();
    say(std::string(error.what()) + ". The PML is not used.");
    return nullptr;
}

int finalize() noexcept {
    opal_progress_unregister(progress);
    destroy_state();
    spare_requests.clear();
    spare_messages.clear();
    return mca_bml.bml_finalize != nullptr ? mca_bml.bml_finalize() : OMPI_SUCCESS;
}

}  // namespace
}  // namespace btl_rdma::pml

#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
mca_pml_base_component_t mca_pml_rdma_component = {
    .pmlm_version =
        {
            BTL_RDMA_PML_VERSION,
            .mca_component_name = "rdma",
            MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION),
            .mca_open_component = btl_rdma::pml::open_component,
            .mca_close_component = btl_rdma::pml::close_component,
            .mca_register_component_params = btl_rdma::pml::register_component,
        },
    .pmlm_init = btl_rdma::pml::initialize,
    .pmlm_finalize = btl_rdma::pml::finalize,
};
