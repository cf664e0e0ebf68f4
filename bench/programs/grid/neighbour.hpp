// The ranks that are not measured.
#pragma once

#include "bench/programs/grid/cue_line.hpp"
#include "bench/programs/grid/device.hpp"

namespace btl_rdma::bench {

// Plays its part in each of rank 0's cells, until that rank hangs up.
void follow_leader(const CueLine& line, const Device& device, int rank);

}  // namespace btl_rdma::bench
