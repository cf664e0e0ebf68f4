// The connector that calls the kernel's InfiniBand connection manager by GID. It needs no IP address.
#pragma once

#include "connect/connector.hpp"

namespace btl_rdma::cpc {

// Throws Error unless the kernel ties the port's GID to it.
void try_ibcm(const Port& port);
std::unique_ptr<Connector> make_ibcm(const Surroundings& surroundings);

}  // namespace btl_rdma::cpc
