#pragma once

#include "btl_rdma/transport/transport.hpp"
#include "test/faults/board.hpp"

namespace btl_rdma::test {

struct Cast {
    std::uint64_t seed;
    std::uint32_t rank;
    std::uint32_t ranks;
};

// Exchanges messages, puts, gets and atomics with every other rank until all have done their share and a
// connection has been recovered. Ends the process if anything is lost, repeated, late or wrong.
void run_traffic(Transport& transport, Memory& memory, Board& board, const Cast& cast);

}  // namespace btl_rdma::test
