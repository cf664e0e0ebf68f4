// What two ranks can measure together. Each function checks its payloads, and gives the leader a time in
// seconds.
#pragma once

#include <mpi.h>

#include <cstddef>

namespace btl_rdma::bench {

struct Pair {
    bool leads;
    int other;
    MPI_Comm communicator = MPI_COMM_WORLD;
};

// Ends the job unless the condition holds.
void require(bool condition, const char* complaint);

// The leader returns once the follower has entered.
void meet(const Pair& pair);

// Half a round trip.
double ping_pong(const Pair& pair, char* buffer, int size, int rounds);
// The gap between messages, sent a window at a time from consecutive parts of the buffer.
double stream(const Pair& pair, char* buffer, int size, int window, int rounds);
// The same, with newly mapped buffers at both ends for each window.
double stream_fresh(const Pair& pair, int size, int window, int rounds);
// The same for all threads together, each of which streams on a communicator of its own.
double stream_in_threads(const Pair& pair, int size, int window, int rounds);

enum class Access { kPut, kGet, kFetchAdd, kCompareSwap };

// One 8-byte operation and its flush, while the target waits inside MPI. The job has two ranks.
double access_window(const Pair& pair, Access access, int rounds);
void free_window();

}  // namespace btl_rdma::bench
