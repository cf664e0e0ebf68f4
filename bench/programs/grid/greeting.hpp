// Connects rank 0 with each neighbour in turn, through the stack and by a line for cues.
#pragma once

#include <mpi.h>

#include <string>
#include <vector>

#include "bench/programs/grid/cue_line.hpp"

namespace btl_rdma::bench {

// The lines to ranks 1 and upwards.
std::vector<CueLine> greet_neighbours(const std::string& address, int ranks);
CueLine greet_leader(const std::string& address, int ranks);

// As MPI_Wait, but it sleeps between looks, since many ranks may share a processor.
void nap_until_complete(MPI_Request& request, int microseconds = 50);

}  // namespace btl_rdma::bench
