#include <cstdint>

#include "bench/programs/measures.hpp"

namespace btl_rdma::bench {
namespace {

MPI_Win window = MPI_WIN_NULL;
std::int64_t* word = nullptr;
std::int64_t expected = 0;  // in the follower's word; both ranks keep count

void make_window() {
    MPI_Win_allocate(sizeof *word, sizeof *word, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&word),
                     &window);
    MPI_Win_lock_all(0, window);
    *word = expected;
    MPI_Win_sync(window);
    MPI_Barrier(MPI_COMM_WORLD);
}

// Every access but a get adds one.
void access_once(Access access, int target, std::int64_t before) {
    const std::int64_t one = 1;
    const std::int64_t after = before + 1;
    std::int64_t found = -1;
    switch (access) {
        case Access::kPut:
            MPI_Put(&after, 1, MPI_INT64_T, target, 0, 1, MPI_INT64_T, window);
            break;
        case Access::kGet:
            MPI_Get(&found, 1, MPI_INT64_T, target, 0, 1, MPI_INT64_T, window);
            break;
        case Access::kFetchAdd:
            MPI_Fetch_and_op(&one, &found, MPI_INT64_T, target, 0, MPI_SUM, window);
            break;
        case Access::kCompareSwap:
            MPI_Compare_and_swap(&after, &before, &found, MPI_INT64_T, target, 0, window);
            break;
    }
    MPI_Win_flush(target, window);
    require(access == Access::kPut || found == before, "a wrong value came from the window");
}

}  // namespace

double access_window(const Pair& pair, Access access, int rounds) {
    if (window == MPI_WIN_NULL) make_window();
    meet(pair);
    const double start = MPI_Wtime();
    for (int round = 0; round < rounds; ++round) {
        if (pair.leads) access_once(access, pair.other, expected);
        if (access != Access::kGet) ++expected;
    }
    const double seconds = MPI_Wtime() - start;
    meet(pair);
    MPI_Win_sync(window);
    require(pair.leads || *word == expected, "the window holds a wrong value");
    return seconds / rounds;
}

void free_window() {
    if (window == MPI_WIN_NULL) return;
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

}  // namespace btl_rdma::bench
