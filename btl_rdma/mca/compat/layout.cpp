#include "btl_rdma/mca/compat/layout.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cctype>
#include <cstdlib>
#include <string_view>

#include "btl_rdma/mca/say.hpp"

extern "C" {
#include "opal/runtime/opal_params.h"
#if BTL_RDMA_OMPI_SERIES != 4
#include "opal/mca/accelerator/base/base.h"
#endif
}

namespace btl_rdma {
namespace {

Difference difference_in_series() {
    const std::string version = opal_version_string;
    const bool is_version = version.size() > 1 && std::isdigit(version[0]) != 0 && version[1] == '.';
    const std::string series = std::to_string(OPAL_MAJOR_VERSION) + "." + std::to_string(OPAL_MINOR_VERSION);
    if (!is_version || version.starts_with(series + ".")) return std::nullopt;
    return "the job runs " + version;
}

Difference difference_in_sizes() {
    return first_difference({
        BTL_RDMA_CLASS_SIZE(opal_object_t), BTL_RDMA_CLASS_SIZE(opal_list_t),
            BTL_RDMA_CLASS_SIZE(opal_bitmap_t), BTL_RDMA_CLASS_SIZE(opal_proc_t),
            BTL_RDMA_CLASS_SIZE(opal_datatype_t), BTL_RDMA_CLASS_SIZE(opal_convertor_t),
            BTL_RDMA_CLASS_SIZE(mca_base_var_t), BTL_RDMA_CLASS_SIZE(mca_base_pvar_t),
            BTL_RDMA_CLASS_SIZE(mca_btl_base_descriptor_t),
            BTL_RDMA_CLASS_SIZE(mca_btl_base_selected_module_t), BTL_RDMA_VARIABLE_SIZE(opal_process_info),
            BTL_RDMA_VARIABLE_SIZE(opal_btl_base_framework),
            BTL_RDMA_VARIABLE_SIZE(mca_btl_base_active_message_trigger),
#if BTL_RDMA_OMPI_SERIES == 4
            BTL_RDMA_VARIABLE_SIZE(opal_pmix),
#else
            BTL_RDMA_VARIABLE_SIZE(opal_accelerator),
            BTL_RDMA_VARIABLE_SIZE(opal_accelerator_base_selected_component),
#endif
            {"mca_btl_base_module_t", sizeof(mca_btl_base_module_t),
             size_of_variable(dlsym(RTLD_DEFAULT, "mca_btl_self"))},
    });
}

// CUDA support moves fields of a BTL's module, whose size not every Open MPI shows.
Difference difference_in_cuda_support() {
    if (opal_built_with_cuda_support == (OPAL_CUDA_SUPPORT != 0)) return std::nullopt;
    return opal_built_with_cuda_support ? "the job's has CUDA support, and that one had none"
                                        : "the job's has no CUDA support, and that one had";
}

// Fields can change places in a structure of the same size, so this reads some whose values are known.
Difference difference_in_fields() {
    opal_convertor_t convertor{};
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    const bool is_as_built = convertor.pStack == convertor.static_stack &&
                             convertor.stack_size == DT_STATIC_STACK_SIZE &&
                             convertor.flags == (OPAL_DATATYPE_FLAG_NO_GAPS | CONVERTOR_COMPLETED);
    OBJ_DESTRUCT(&convertor);
    if (!is_as_built) return "the job's opal_convertor_t has its fields in other places";
    if (opal_datatype_int4.size != 4 || opal_datatype_int4.true_ub != 4 ||
        std::string_view(opal_datatype_int4.name) != "OPAL_INT4") {
        return "the job's opal_datatype_t has its fields in other places";
    }
    return std::nullopt;
}

// Open MPI's own record of this cannot be trusted here.
bool is_first_on_host() {
    for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"}) {
        if (const char* rank = std::getenv(name)) return std::string_view(rank) == "0";
    }
    return true;
}

}  // namespace

std::size_t size_of_variable(const void* address) {
    Dl_info info{};
    void* symbol = nullptr;
    if (dladdr1(address, &info, &symbol, RTLD_DL_SYMENT) == 0 || symbol == nullptr) return 0;
    return info.dli_saddr == address ? static_cast<const ElfW(Sym)*>(symbol)->st_size : 0;
}

Difference first_difference(std::initializer_list<StructureSize> sizes) {
    for (const auto& [name, built, running] : sizes) {
        if (running == 0 || running == built) continue;
        return std::string("the job's ") + name + " has " + std::to_string(running) + " bytes, and not " +
               std::to_string(built);
    }
    return std::nullopt;
}

// Each check is safe only after those before it have passed.
Difference difference_in_opal() {
    for (const auto check :
         {difference_in_series, difference_in_sizes, difference_in_cuda_support, difference_in_fields}) {
        if (Difference difference = check()) return difference;
    }
    return std::nullopt;
}

bool job_asks_for_plugin(const char* framework) {
    const char* const* storage = nullptr;
    const int index = mca_base_var_find(nullptr, framework, nullptr, nullptr);
    if (index >= 0) mca_base_var_get_value(index, static_cast<const void*>(&storage), nullptr, nullptr);
    const std::string_view names = storage != nullptr && *storage != nullptr ? *storage : "";
    return !names.starts_with('^') && names.find("rdma") != std::string_view::npos;
}

void report_mismatch(const char* component, const std::string& difference, bool ends_job) {
    if (!ends_job && !is_first_on_host()) return;
    say(std::string("the plugin's ") + component + " was built for Open MPI " BTL_RDMA_OMPI_VERSION +
        (OPAL_ENABLE_DEBUG != 0 ? " with --enable-debug" : "") + ", but " + difference +
        ". It is not used; build the plugin again for the Open MPI that the job runs.");
}

}  // namespace btl_rdma
