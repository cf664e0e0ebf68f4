// The one module, which spans all rails.
#pragma once

#include <cstddef>
#include <string>

#include "btl_rdma/base/threading.hpp"
#include "btl_rdma/memory/memory.hpp"

namespace btl_rdma {

// Before the parameters are registered.
void reset_module();
// Suits the sizes that nobody has set to the links and to what can be pinned.
void fit_module(const Fabric& fabric, const Memory& memory, Threading threading);

// Whether a PML has taken the module up.
bool is_module_in_use();

// From now on `progress` gives the plugin's own PML what has its tags.
struct PmlUpcalls;
void serve_pml(const PmlUpcalls& upcalls, Threading threading);

// Also where Open MPI would let the job go on.
[[noreturn]] void end_job(const std::string& reason);

}  // namespace btl_rdma
