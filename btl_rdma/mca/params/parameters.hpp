// The parameters as variables of Open MPI, which ompi_info and MPI_T show.
#pragma once

#include "btl_rdma/parameters/settings.hpp"

namespace btl_rdma {

// Reads them, and puts the standard ones into the module, which must have its defaults by then.
void register_parameters();
// After `register_parameters`, even if a value was refused.
const ParameterValues& parameter_values();
// Warns of unknown names. Throws Error if a value is refused.
Settings read_parameters();
// Whether btl_rdma_NAME is left at its default.
bool has_default_value(const char* name);

}  // namespace btl_rdma
