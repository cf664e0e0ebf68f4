// When traffic is about to go another way than RDMA: a warning, or with btl_rdma_required the job's end.
#pragma once

#include <string>

#include "btl_rdma/fabric/port.hpp"
#include "btl_rdma/mca/compat/open_mpi.hpp"

namespace btl_rdma {

// With sessions, a process can start the plugin again.
void reset_fallback_warning();

// "mlx5_0:1: the port is down; ..."
std::string why_no_port(const Fabric& fabric);
// The plugin steps aside. Returns only if the job may go on.
void on_unused(const std::string& reason);
// A process on another host cannot be reached. Returns only if the job may go on.
void on_unreachable(const opal_proc_t& process);

}  // namespace btl_rdma
