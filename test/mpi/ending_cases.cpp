// The ways in which a rank ends, for tests of what the plugin then says and writes.
#include <csignal>
#include <cstdlib>

#include "test/mpi/window.hpp"

namespace btl_rdma::test {
namespace {

// The other ranks are sending to rank 1 when it ends, and go on until they are ended too.
template <class End>
void end_rank_1_under_fire(const End& end) {
    exchange(job.partner(), kRendezvousSize, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    for (std::uint64_t round = 0; job.rank != 1; ++round) {
        Message(round % 8 == 7 ? kRendezvousSize : 100, round).send(1);
    }
    for (int rank = 0; rank < job.size; ++rank) {
        if (rank != 1) Message(100, 0).receive(rank);
    }
    end();
}

void crash() { std::raise(SIGKILL); }

const Case aborts("last/abort", [] { end_rank_1_under_fire([] { MPI_Abort(MPI_COMM_WORLD, 7); }); });
const Case crashes("last/crash", [] { end_rank_1_under_fire(crash); });
const Case exits("last/exit", [] { end_rank_1_under_fire([] { std::exit(5); }); });

const Case crashes_under_atomics("last/crash_under_atomics", [] {
    const Window window(Flavour::kAllocated, 8, Hint::kSingleIntrinsic);
    const SharedEpoch epoch(window);
    while (job.rank != 1) window.fetch_and_op<std::int64_t>(1, MPI_SUM, 1, 0);
    while (window.fetch_and_op<std::int64_t>(0, MPI_SUM, 1, 0) < 1000) {
    }
    crash();
});

// The others, and with them the summary, are in MPI_Finalize by then.
const Case crashes_last("last/crash_before_finalize", [] {
    exchange(job.partner(), 100, 0);
    if (job.rank != 1) return;
    sleep_outside_mpi(1);
    crash();
});

const Case straggles("last/straggler", [] {
    exchange(job.partner(), 100, 0);
    if (job.rank % 2 == 1) sleep_outside_mpi(3);
});

const Case leaves_tools_open("last/mpi_t_left_open", [] {
    int level = 0;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    exchange(job.partner(), 100, 0);
});

}  // namespace
}  // namespace btl_rdma::test
