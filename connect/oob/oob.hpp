// The connector that calls over TCP, on any network, and so needs neither IPoIB nor a connection manager.
#pragma once

#include "connect/connector.hpp"

namespace btl_rdma::cpc {

// Throws Error unless the host has an address for the side channel.
void try_oob(const ConnectSettings& settings);
std::unique_ptr<Connector> make_oob(const Surroundings& surroundings);

}  // namespace btl_rdma::cpc
