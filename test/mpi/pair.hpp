// A communicator of two partners, in which a wildcard can meet nobody else's message.
#pragma once

#include "test/mpi/parcel.hpp"

namespace btl_rdma::test {

struct Pair {
    Pair() { MPI_Comm_split(MPI_COMM_WORLD, job.rank / 2, job.rank, &comm); }
    ~Pair() {
        if (comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
    }
    Pair(const Pair&) = delete;
    Pair& operator=(const Pair&) = delete;

    // The barrier's messages follow the earlier ones in order, so those have then been matched or queued.
    void meet() const { MPI_Barrier(comm); }

    MPI_Comm comm = MPI_COMM_NULL;
    int peer = job.leads() ? 1 : 0;
};

enum class Timing { kPostedFirst, kSentFirst };
inline constexpr std::array kTimings{Timing::kPostedFirst, Timing::kSentFirst};

// The leader calls `send` and its partner `post`, in that timing. Neither may block.
template <class Send, class Post>
void in_turn(const Pair& pair, Timing timing, const Send& send, const Post& post) {
    const bool is_first = job.leads() == (timing == Timing::kSentFirst);
    if (!is_first) pair.meet();
    job.leads() ? send() : post();
    if (is_first) pair.meet();
}

// Starts a message from the leader's parcel to its partner's.
inline MPI_Request start_delivery(const Pair& pair, Parcel& own, Timing timing, std::uint64_t seed) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (job.leads()) own.fill(seed);
    in_turn(
        pair, timing, [&] { request = own.start(MPI_Isend, pair.peer, 0, pair.comm); },
        [&] { request = own.start_receive(pair.peer, 0, pair.comm); });
    return request;
}

// A message of `size` bytes, which must leave its source as it was.
inline void deliver(const Pair& pair, Parcel& own, Timing timing, std::size_t size) {
    MPI_Request request = start_delivery(pair, own, timing, size);
    const MPI_Status status = wait(request);
    job.leads() ? own.expect(size, size) : own.expect(status, {pair.peer, 0, size, size});
}

}  // namespace btl_rdma::test
