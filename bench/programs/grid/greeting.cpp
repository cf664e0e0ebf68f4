#include "bench/programs/grid/greeting.hpp"

#include <unistd.h>

#include "bench/programs/grid/open_mpi.hpp"

namespace btl_rdma::bench {
namespace {

// Enough for every stack to take the other rank for a busy peer.
constexpr int kGreetings = 128;
constexpr int kGreetingTag = 0;

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows of no way to complete a request but MPI_Wait
void send(int value, int peer) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(&value, 1, MPI_INT, peer, kGreetingTag, MPI_COMM_WORLD, &request);
    nap_until_complete(request);
}

int receive(int peer, int nap_microseconds = 50) {
    int value = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&value, 1, MPI_INT, peer, kGreetingTag, MPI_COMM_WORLD, &request);
    nap_until_complete(request, nap_microseconds);
    return value;
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

}  // namespace

void nap_until_complete(MPI_Request& request, int microseconds) {
    for (int look = 1, is_complete = 0;; ++look) {
        MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE);
        if (is_complete) return;
        if (look % 4 == 0) usleep(microseconds);
    }
}

std::vector<CueLine> greet_neighbours(const std::string& address, int ranks) {
    const CueListener listener(address);
    const int port = listener.port();
    std::vector<CueLine> lines;
    for (int neighbour = 1; neighbour < ranks; ++neighbour) {
        for (int round = 0; round < kGreetings; ++round) {
            send(port, neighbour);
            require(receive(neighbour) == round, "a wrong value came back");
        }
        lines.push_back(listener.answer());
    }
    stop_event_timer();
    return lines;
}

CueLine greet_leader(const std::string& address, int ranks) {
    const int port = receive(0, ranks * ranks * 60);  // most ranks have long to wait for their turn
    send(0, 0);
    for (int round = 1; round < kGreetings; ++round) {
        require(receive(0) == port, "a wrong value arrived");
        send(round, 0);
    }
    stop_event_timer();
    return CueLine::call(address, port);
}

}  // namespace btl_rdma::bench
