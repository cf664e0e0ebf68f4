#include "bench/programs/grid/neighbour.hpp"

#include "bench/programs/grid/backlog.hpp"
#include "bench/programs/grid/greeting.hpp"
#include "bench/programs/grid/open_mpi.hpp"
#include "bench/programs/grid/rendezvous.hpp"

namespace btl_rdma::bench {
namespace {

// A message that has been delivered is found in far fewer.
constexpr int kLooksBeforeMissing = 64;
// A real neighbour would go on polling, in its next receive.
constexpr int kPollsAfterReply = 8;

class Neighbour {
  public:
    Neighbour(const CueLine& line, const Device& device, int rank)
        : line_(line), device_(device), rank_(rank) {}

    void take_round(const Cell& cell) {
        receive(cell);
        reply(cell);
        ++number_;
    }

  private:
    // NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows of no way to complete a request but
    // MPI_Wait
    void receive(const Cell& cell) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Irecv(incoming_.data(), cell.size, MPI_BYTE, 0, kTag, MPI_COMM_WORLD, &request);
        while (!completes_after_cue(request)) {
            device_.wait_until_sent();
            line_.give(Cue::kMissing);
        }
        incoming_.check(cell.size, rank_, Payload::Way::kOut, number_);
    }

    // It sends as rank 0 does, since a stack may choose its protocol by the call.
    void reply(const Cell& cell) {
        outgoing_.fill(cell.size, rank_, Payload::Way::kBack, number_);
        MPI_Request request = MPI_REQUEST_NULL;
        if (cell.uses_requests()) {
            MPI_Isend(outgoing_.data(), cell.size, MPI_BYTE, 0, kTag, MPI_COMM_WORLD, &request);
        } else {
            MPI_Send(outgoing_.data(), cell.size, MPI_BYTE, 0, kTag, MPI_COMM_WORLD);
        }
        device_.wait_until_sent();
        for (int poll = 0; poll < kPollsAfterReply; ++poll) progress_();
        device_.wait_until_sent();
        line_.give(Cue::kSent);
        nap_until_complete(request);
    }
    // NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

    bool completes_after_cue(MPI_Request& request) const {
        require(line_.take() == Cue::kSent, "rank 0 is out of step");
        device_.wait_until_delivered();
        int is_complete = 0;
        for (int look = 0; look < kLooksBeforeMissing && !is_complete; ++look) {
            MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE);
        }
        return is_complete != 0;
    }

    Payload incoming_;
    Payload outgoing_;
    const CueLine& line_;
    const Device& device_;
    Progress* progress_ = find_progress();
    int rank_;
    unsigned number_ = 0;
};

}  // namespace

void follow_leader(const CueLine& line, const Device& device, int rank) {
    Neighbour neighbour(line, device, rank);
    while (const std::optional<Cell> cell = line.next_cell()) {
        const int rounds = cell->warm_up_rounds() + cell->rounds;
        if (cell->pattern == Pattern::kRendezvous) {
            Meter unread(false);
            Rendezvous(*cell, line, device, unread, 0).run(rounds);
        } else if (cell->has_backlog()) {
            send_beside_backlog(*cell, line, device, rounds);
        } else {
            for (int round = 0; round < rounds; ++round) neighbour.take_round(*cell);
        }
    }
}

}  // namespace btl_rdma::bench
