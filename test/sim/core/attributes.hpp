// What a device and a port say of themselves. Neither needs the lock.
#pragma once

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

ibv_device_attr attributes_of(const Device& device);
ibv_port_attr attributes_of(const Port& port);

}  // namespace btl_rdma::sim
