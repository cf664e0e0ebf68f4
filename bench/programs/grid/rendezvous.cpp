#include "bench/programs/grid/rendezvous.hpp"

namespace btl_rdma::bench {
namespace {

// A protocol that reads needs two. One that writes has to hand the turn back to the sender.
constexpr int kTestsInOneTurn = 8;

}  // namespace

Rendezvous::Rendezvous(const Cell& cell, const CueLine& line, const Device& device, Meter& meter, int peer)
    : line_(line), device_(device), meter_(meter), size_(cell.size * 1024), peer_(peer) {
    require(size_ > 0 && size_ % kLargestSize == 0, "a rendezvous has a multiple of 16 KiB");
    incoming_.resize(size_ / kLargestSize);
    outgoing_.resize(size_ / kLargestSize);
}

int Rendezvous::run(int rounds) {
    calls_ = 0;
    for (int round = 0; round < rounds; ++round, ++number_) {
        if (peer_ != 0) send();
        receive();
        if (peer_ == 0) send();
    }
    return calls_;
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows of no way to complete a request but MPI_Wait
void Rendezvous::send() {
    const auto way = peer_ == 0 ? Payload::Way::kBack : Payload::Way::kOut;
    for (int index = 0; Payload & part : outgoing_) part.fill(kLargestSize, index++, way, number_);
    require(line_.take() == Cue::kMissing, "the receiver is out of step");
    MPI_Request request = MPI_REQUEST_NULL;
    meter_.measure(
        [&] { MPI_Isend(outgoing_.data(), size_, MPI_BYTE, peer_, kTag, MPI_COMM_WORLD, &request); });
    device_.wait_until_sent();
    line_.give(Cue::kSent);
    complete(request, false);
}

void Rendezvous::receive() {
    MPI_Request request = MPI_REQUEST_NULL;
    meter_.measure(
        [&] { MPI_Irecv(incoming_.data(), size_, MPI_BYTE, peer_, kTag, MPI_COMM_WORLD, &request); });
    line_.give(Cue::kMissing);
    require(line_.take() == Cue::kSent, "the sender is out of step");
    complete(request, true);
    const auto way = peer_ == 0 ? Payload::Way::kOut : Payload::Way::kBack;
    for (int index = 0; const Payload& part : incoming_) part.check(kLargestSize, index++, way, number_);
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

// Each cue says whether its rank's request is complete.
void Rendezvous::complete(MPI_Request& request, bool has_turn) {
    for (bool is_peer_done = false; request != MPI_REQUEST_NULL || !is_peer_done; has_turn = !has_turn) {
        if (has_turn) {
            take_turn(request);
            line_.give(request == MPI_REQUEST_NULL ? Cue::kSent : Cue::kMissing);
        } else {
            is_peer_done = line_.take() == Cue::kSent;
        }
    }
}

void Rendezvous::take_turn(MPI_Request& request) {
    device_.wait_until_delivered();
    if (request == MPI_REQUEST_NULL) {  // the stack is holding back what the peer waits for
        meter_.measure(progress_);
        device_.wait_until_sent();
        ++calls_;
    }
    for (int test = 0; test < kTestsInOneTurn && request != MPI_REQUEST_NULL; ++test, ++calls_) {
        int is_complete = 0;
        meter_.measure([&] { MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE); });
        device_.wait_until_sent();
    }
}

}  // namespace btl_rdma::bench
