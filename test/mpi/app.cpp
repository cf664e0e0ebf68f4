// The "./app" of the manual: a plain MPI program, which knows nothing of the plugin.
// It passes a small and a large message round a ring, and checks them.
#include <mpi.h>

#include <cstdio>
#include <numeric>
#include <vector>

namespace {

std::vector<int> message_of(int rank, int count) {
    std::vector<int> message(count);
    std::iota(message.begin(), message.end(), rank * count + 1);
    return message;
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int next = (rank + 1) % size;
    const int previous = (rank + size - 1) % size;

    for (const int count : {10, 100000}) {
        const std::vector<int> sent = message_of(rank, count);
        std::vector<int> received(count);
        MPI_Sendrecv(sent.data(), count, MPI_INT, next, 0, received.data(), count, MPI_INT, previous, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (received != message_of(previous, count)) {
            std::printf("not ok rank %d received a wrong message of %d numbers\n", rank, count);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
    }
    std::printf("ok rank %d of %d\n", rank, size);
    return MPI_Finalize();
}
