// The process that owns a run: it starts the command, keeps the fabric's clock, and reports at the end.
#pragma once

#include <span>
#include <string>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

// Reads the options and the profile, and leaves the command in `arguments`. Exits on bad input.
Options parse_command_line(std::span<char*>& arguments);

// These expect the lock to be held.
// Removes what an ended process has left, as a kernel would. Returns whether the program had left anything.
bool clean_up_after(Process& process);
void print_counts();
// Names the rules that were broken; false if there are none.
bool print_broken_rules();

// Runs the command and all that it starts to the end, and returns the status for the run.
int supervise(char** command, const char* library);

}  // namespace btl_rdma::sim
