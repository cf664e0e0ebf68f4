// The ibcm connector. It connects by GID through the kernel's InfiniBand connection manager, and needs no IP
// address.
#pragma once

#include "connect/connector.hpp"

namespace btl_rdma::cpc {

// Throws Error unless the kernel binds the port's GID to that port.
void try_ibcm(const Port& port);
std::unique_ptr<Connector> make_ibcm(const CpcContext& context);

}  // namespace btl_rdma::cpc
