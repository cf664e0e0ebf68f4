// The connector that calls by IP address, on every kind of port.
#pragma once

#include "connect/connector.hpp"

namespace btl_rdma::cpc {

// Throws Error unless the kernel ties one of the port's addresses to it.
void try_rdmacm(const Port& port);
std::unique_ptr<Connector> make_rdmacm(const Surroundings& surroundings);

}  // namespace btl_rdma::cpc
