// What can happen to a port or a device during a run, and the events that tell of it.
#pragma once

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

void set_port_state(Port& port, bool up);

}  // namespace btl_rdma::sim
