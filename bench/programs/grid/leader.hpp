// Rank 0, whose MPI calls are measured.
#pragma once

#include <mpi.h>

#include <functional>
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

    // Returns JSON, with the figures of one send plus one receive, of one idle call, or of one receive
    // beside a backlog.
    std::string measure(const Cell& cell);

  private:
    struct Link {
        Payload incoming;
        Payload outgoing;
        CueLine line;
        int rank = 0;
        unsigned number = 0;
    };

    // `run` takes a number of rounds, of which each has so many `messages`. Returns the members of the JSON.
    std::string figures(const Cell& cell, std::size_t messages, const std::function<void(int)>& run);
    std::string measure_grid(const Cell& cell);
    std::string measure_rendezvous(const Cell& cell);
    std::string measure_backlog(const Cell& cell);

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
