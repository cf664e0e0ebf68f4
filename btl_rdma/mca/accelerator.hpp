#pragma once

#include <memory>

#include "btl_rdma/memory/gpu/accelerator.hpp"

namespace btl_rdma {

// False if this series of Open MPI has no accelerator interface, or the process can have no GPU memory.
bool has_accelerator();
// That interface, or null.
std::unique_ptr<Accelerator> make_accelerator();

}  // namespace btl_rdma
