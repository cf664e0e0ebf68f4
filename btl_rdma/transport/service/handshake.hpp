// The transport's part of a handshake: the private data that each end sends, and what it does with the
// other's.
#pragma once

#include "btl_rdma/transport/endpoint/endpoint.hpp"

namespace btl_rdma {

// Also posts the connection's first receive buffers. Throws Error if the device refuses them.
PrivateData prepare_private_data(const ServiceGuard& proof, RcConnection& connection);
// False refuses the connection.
bool apply_private_data(const ServiceGuard& proof, RcConnection& connection, const PrivateData& data);

}  // namespace btl_rdma
