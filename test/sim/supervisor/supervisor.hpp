// The process that owns a run: it starts the command, keeps the fabric's clock, and reports at the end.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "test/sim/core/fabric.hpp"
#include "test/sim/supervisor/adjustments.hpp"

namespace btl_rdma::sim {

struct CommandLine {
    Options options;
    std::vector<Adjustment> adjustments;
};

// Reads the options and the profile, and leaves the command in `arguments`. Exits on bad input.
CommandLine parse_command_line(std::span<char*>& arguments);

// Writes what sysfs says of the port and its device.
void write_sysfs(const Port& port);

// Acts on the run that this process is part of. Exits on bad input.
void run_command(std::string_view name, std::span<char*> arguments);

// These expect the lock to be held.
// Removes what an ended process has left, as a kernel would. Returns whether the program had left anything.
bool clean_up_after(Process& process);
void print_counts();
// Names the rules that were broken; false if there are none.
bool print_broken_rules();

// Runs the command and all that it starts to the end, and returns the status for the run.
int supervise(char** command, const char* library);

}  // namespace btl_rdma::sim
