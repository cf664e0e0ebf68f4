#pragma once

#include "connect/sa/sa_client.hpp"

namespace btl_rdma::sa {

// An SaClient that uses the port's umad device. It exists only in builds with libibumad. Throws Error.
std::unique_ptr<SaClient> open_umad_port(const QuerySource& source);

}  // namespace btl_rdma::sa
