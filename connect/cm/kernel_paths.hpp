#pragma once

#include "connect/sa/path_source.hpp"

namespace btl_rdma::cpc {

// Asks for path records through the kernel's connection manager, which any user may do. It exists only in
// builds with AF_IB. Throws Error.
std::unique_ptr<sa::PathSource> make_kernel_paths(EventLoop& loop);

}  // namespace btl_rdma::cpc
