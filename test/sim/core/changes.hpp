// What can happen to a port or a device during a run, and the events that tell of it.
#pragma once

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

void set_port_state(Port& port, bool up);

// After each of these, a queue pair that was set up with the old value gets nothing through.
void change_lid(Port& port);
void move_gids(Port& port);
void move_pkeys(Port& port);
// For the whole of the port's network.
void change_manager(Port& port);

// The program still has to destroy the device's objects, but they do nothing more and pin nothing.
void remove_device(Device& device);

}  // namespace btl_rdma::sim
