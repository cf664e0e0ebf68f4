#pragma once

#include "btl_rdma/mca/compat/open_mpi_pml.hpp"

namespace btl_rdma::pml {

// Call this once the state exists.
mca_pml_base_module_t* make_module();

}  // namespace btl_rdma::pml
