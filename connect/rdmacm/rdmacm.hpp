// The rdmacm connector. It connects by IP address, on every kind of port.
#pragma once

#include "connect/connector.hpp"

namespace btl_rdma::cpc {

// Throws Error unless the kernel binds one of the port's addresses to that port.
void try_rdmacm(const Port& port);
std::unique_ptr<Connector> make_rdmacm(const CpcContext& context);

}  // namespace btl_rdma::cpc
