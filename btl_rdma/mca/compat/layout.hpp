// Whether the Open MPI that has loaded the plugin lays out its structures as the plugin was compiled to
// expect. Open MPI's loader does not check, and they change with its version and its configure options.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>

#include "btl_rdma/mca/compat/open_mpi.hpp"

namespace btl_rdma {

// What differs, as a clause. Empty if nothing does.
using Difference = std::optional<std::string>;

struct StructureSize {
    const char* name;
    std::size_t built;
    std::size_t running;  // 0 if it cannot be told
};

// The size that the library's symbol table gives the variable, or 0.
std::size_t size_of_variable(const void* address);

#define BTL_RDMA_CLASS_SIZE(type) \
    StructureSize { #type, sizeof(type), type##_class.cls_sizeof }
#define BTL_RDMA_VARIABLE_SIZE(name) \
    StructureSize { #name, sizeof(name), size_of_variable(&(name)) }

Difference first_difference(std::initializer_list<StructureSize> sizes);

// Both components depend on OPAL, which is Open MPI's lowest layer.
Difference difference_in_opal();

// Whether the parameter "btl" or "pml" names the plugin. Open MPI then ends a job in which it declines.
bool job_asks_for_plugin(const char* framework);

// Tells the user that a component is not used, once for each host. If that ends the job, every rank tells,
// since the first to end takes the others with it.
void report_mismatch(const char* component, const std::string& difference, bool ends_job);

}  // namespace btl_rdma
