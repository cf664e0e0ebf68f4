// With Open MPI 5.0's fault tolerance on: the last of four ranks is killed, and the others go on.
#include <mpi.h>

#include <csignal>
#include <cstdio>
#include <vector>

#if OMPI_MAJOR_VERSION < 5
int main() {
    std::fputs("survivors: it needs Open MPI 5.0\n", stderr);
    return 2;
}
#else
#include <mpi-ext.h>

namespace {

constexpr int kVictim = 3;
constexpr int kCount = 100'000;

bool all_to_all_is_right(MPI_Comm comm) {
    int rank = 0, size = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    std::vector<int> out(size * kCount), in(size * kCount), expected(size * kCount);
    for (int at = 0; at < size * kCount; ++at) {
        out[at] = at * size + rank;
        expected[at] = (rank * kCount + at % kCount) * size + at / kCount;
    }
    return MPI_Alltoall(out.data(), kCount, MPI_INT, in.data(), kCount, MPI_INT, comm) == MPI_SUCCESS &&
           in == expected;
}

bool is_reported_failed(int rank) {
    const std::vector<int> data(kCount);
    int error = MPI_Ssend(data.data(), kCount, MPI_INT, rank, 0, MPI_COMM_WORLD);
    MPI_Error_class(error, &error);
    return error == MPIX_ERR_PROC_FAILED;
}

}  // namespace

int main(int argc, char** argv) {
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int is_right = all_to_all_is_right(MPI_COMM_WORLD);
    MPIX_Comm_agree(MPI_COMM_WORLD, &is_right);
    if (rank == kVictim) std::raise(SIGKILL);

    is_right = is_reported_failed(kVictim) && is_right;
    MPI_Comm survivors = MPI_COMM_NULL;
    MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
    // Long enough for the plugin to give the victim up, which must not end the job either.
    for (const double end = MPI_Wtime() + 8; MPI_Wtime() < end;) {
        int found = 0;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, survivors, &found, MPI_STATUS_IGNORE);
    }
    is_right = all_to_all_is_right(survivors) && is_right;
    MPI_Finalize();
    std::printf("rank %d %s\n", rank, is_right ? "finished" : "saw something wrong");
    return is_right ? 0 : 1;
}
#endif
