// A rank's resident and pinned memory, at its start and after all-to-all traffic: the mean over the ranks.
#include <mpi.h>

#include <array>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

namespace {

long status_kib(const std::string& field) {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word && word != field;) {
    }
    long kib = -1;
    status >> kib;
    return kib;
}

// Not MPI_Alltoall, whose algorithms for small blocks leave most pairs unconnected.
bool exchange_with_all(int rank, int ranks, int count) {
    std::vector<int> received(count);
    bool is_right = true;
    for (int step = 1; step < ranks; ++step) {
        const int to = (rank + step) % ranks, from = (rank + ranks - step) % ranks;
        MPI_Sendrecv(std::vector(count, rank * ranks + to).data(), count, MPI_INT, to, 0, received.data(),
                     count, MPI_INT, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        is_right = is_right && received == std::vector(count, from * ranks + rank);
    }
    return is_right;
}

}  // namespace

int main(int argc, char** argv) {
    int rank = 0, ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const long pinned_at_start = status_kib("VmPin:");
    for (const int count : {2, 1024, 2, 1024}) {
        if (!exchange_with_all(rank, ranks, count)) MPI_Abort(MPI_COMM_WORLD, 3);
    }
    std::array<long, 3> sums{pinned_at_start, status_kib("VmPin:"), status_kib("VmRSS:")};
    MPI_Allreduce(MPI_IN_PLACE, sums.data(), sums.size(), MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        std::printf("{\"pinned_KiB_at_start\": %ld, \"pinned_KiB\": %ld, \"resident_KiB\": %ld}\n",
                    sums[0] / ranks, sums[1] / ranks, sums[2] / ranks);
    }
    MPI_Finalize();
}
