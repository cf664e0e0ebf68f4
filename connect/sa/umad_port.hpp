#pragma once

#include "connect/sa/administrator.hpp"

namespace btl_rdma::sa {

// Only in builds with libibumad. Throws Error.
std::unique_ptr<Administrator> open_umad_port(const Querier& querier);

}  // namespace btl_rdma::sa
