// When traffic is about to go another way than RDMA: a warning, or with btl_rdma_required the job's end.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "btl_rdma/fabric/port.hpp"
#include "btl_rdma/mca/compat/open_mpi.hpp"

namespace btl_rdma {

// With sessions, a process can start the plugin again.
void forget_fallbacks();

// One line for the host, if it has ports that are down beside those that work.
void mention_down_ports(const Fabric& fabric);

// These return only if the job may go on.

// The plugin steps aside.
void on_no_port(const Fabric& fabric);
void on_unused(const Fabric& fabric, const std::string& reason);
// Open MPI has chosen its PML, which may be one that uses no BTL.
void on_pml_chosen();
// A process on another host cannot be reached.
void on_unreachable(const opal_proc_t& process);

// What `on_unreachable` has been told. Any thread may call these.
std::uint64_t unreachable_peers();
std::vector<std::string> unreachable_hosts();

}  // namespace btl_rdma
