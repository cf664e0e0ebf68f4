// The oob connector. It carries the handshake over TCP, on any network, and so needs neither IPoIB nor a
// connection manager. That TCP connection is called the side channel.
#pragma once

#include "connect/connector.hpp"

namespace btl_rdma::cpc {

// Throws Error unless the host has an address for the side channel.
void try_oob(const ConnectSettings& settings);
std::unique_ptr<Connector> make_oob(const CpcContext& context);

}  // namespace btl_rdma::cpc
