#pragma once

#include "btl_rdma/fabric/host/ip_address.hpp"

namespace btl_rdma {

// Whether the kernel would reach `destination` from `source`, through the interface that holds it.
// Sends nothing.
bool kernel_has_route(const IpAddress& source, unsigned interface_index, const IpAddress& destination);

}  // namespace btl_rdma
