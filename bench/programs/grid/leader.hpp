// Rank 0, whose MPI calls are measured.
#pragma once

#include <mpi.h>

#include <span>
#include <string>
#include <vector>

#include "bench/programs/grid/cell.hpp"
#include "bench/programs/grid/cue_line.hpp"
#include "bench/programs/grid/device.hpp"
#include "bench/programs/grid/meter.hpp"
#include "bench/programs/grid/open_mpi.hpp"

namespace btl_rdma::bench {

// It makes no MPI call outside the meter while a cell is measured, so no stack can put work off to one.
class Leader {
  public:
    Leader(std::vector<CueLine> lines, const Device& device, bool is_timed);

    // Returns JSON, with the figures of one send plus one receive, or of one idle call.
    std::string measure(const Cell& cell);

  private:
    struct Link {
        Payload incoming;
        Payload outgoing;
        CueLine line;
        int rank = 0;
        unsigned number = 0;
    };

    void run(const Cell& cell, std::span<Link> links, int rounds);
    void take_round(const Cell& cell, std::span<Link> links);
    void exchange_by_requests(int size, std::span<Link> links);
    void exchange_blocking(const Cell& cell, Link& link);
    void wait_for_replies(std::span<Link> links);

    std::vector<Link> links_;
    std::vector<MPI_Request> requests_;
    const Device& device_;
    Progress* progress_ = find_progress();
    Meter meter_;
};

}  // namespace btl_rdma::bench
