// MPI's point-to-point calls, compiled for each threading mode.
#pragma once

#include "btl_rdma/base/threading.hpp"
#include "btl_rdma/mca/compat/open_mpi_pml.hpp"

namespace btl_rdma::pml {

void install_sends(mca_pml_base_module_t& module, Threading threading);
void install_receives(mca_pml_base_module_t& module, Threading threading);
void install_probes(mca_pml_base_module_t& module, Threading threading);
// These two change Open MPI's table of functions on requests, and put it back.
void install_waits(Threading threading);
void remove_waits();

}  // namespace btl_rdma::pml
