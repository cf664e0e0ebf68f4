#pragma once

#include "btl_rdma/mca/compat/layout.hpp"

namespace btl_rdma::pml {

// The structures of Open MPI's MPI layer, which only the PML uses. Call it only if OPAL's do not differ.
Difference difference_in_mpi_layer();

}  // namespace btl_rdma::pml
