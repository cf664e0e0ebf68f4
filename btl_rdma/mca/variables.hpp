// The counters as MPI_T performance variables.
#pragma once

namespace btl_rdma {

void register_variables();

}  // namespace btl_rdma
