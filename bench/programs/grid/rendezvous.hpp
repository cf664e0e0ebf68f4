// Large messages between rank 0 and a neighbour, each into a receive that is already posted.
#pragma once

#include <mpi.h>

#include <vector>

#include "bench/programs/grid/cell.hpp"
#include "bench/programs/grid/cue_line.hpp"
#include "bench/programs/grid/device.hpp"
#include "bench/programs/grid/meter.hpp"
#include "bench/programs/grid/open_mpi.hpp"

namespace btl_rdma::bench {

// Both ranks run this, and only one of them is awake at a time. A rank calls MPI_Test only when the device
// has carried out all that was posted, so no call is spent on waiting.
class Rendezvous {
  public:
    Rendezvous(const Cell& cell, const CueLine& line, const Device& device, Meter& meter, int peer);

    // A round is one message in each direction, always from the same buffers. Returns how many calls this
    // rank made to complete them.
    int run(int rounds);

  private:
    // UCX would read the part before the first page boundary apart.
    struct alignas(4096) Part : Payload {};
    static_assert(sizeof(Part) == kLargestSize, "a message is a row of parts");

    void send();
    void receive();
    void complete(MPI_Request& request, bool has_turn);
    void take_turn(MPI_Request& request);

    std::vector<Part> incoming_;
    std::vector<Part> outgoing_;
    const CueLine& line_;
    const Device& device_;
    Meter& meter_;
    Progress* progress_ = find_progress();
    int size_;
    int peer_;
    int calls_ = 0;
    unsigned number_ = 0;
};

}  // namespace btl_rdma::bench
