// Receives that name their source and tag, while other receives are posted or other messages are unexpected.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <vector>

#include "bench/programs/grid/cell.hpp"
#include "bench/programs/grid/cue_line.hpp"
#include "bench/programs/grid/device.hpp"
#include "bench/programs/grid/meter.hpp"

namespace btl_rdma::bench {

// Rank 0's side. The backlog is older than each measured message, and has the same source. Each round has a
// new tag, so that no one place in a hash table decides the figure.
class BacklogReceiver {
  public:
    // Returns once the backlog is there.
    BacklogReceiver(const Cell& cell, const CueLine& line, const Device& device, Meter& meter);

    void run(int rounds);
    // Completes the backlog, and checks its payloads.
    void drain();

  private:
    void post_backlog();
    void wait_for_message() const;

    Cell cell_;
    std::vector<std::int64_t> values_;
    std::vector<MPI_Request> requests_;
    const CueLine& line_;
    const Device& device_;
    Meter& meter_;
    int number_ = 0;
};

// Rank 1's side, from the backlog to its end.
void send_beside_backlog(const Cell& cell, const CueLine& line, const Device& device, int rounds);

}  // namespace btl_rdma::bench
