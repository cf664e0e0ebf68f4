// A receiver that stays outside MPI holds its senders back, by whatever way they reach it.
#include <malloc.h>

#include <cinttypes>
#include <cstdio>
#include <optional>

#include "test/mpi/queue_pairs.hpp"
#include "test/mpi/window.hpp"

namespace btl_rdma::test {
namespace {

enum Tag { kData, kLast };
enum class Way { kMessagesAlone, kWithAtomics, kWithBreaks };

// The bound of docs/memory.md.
std::size_t most_growth() { return 24 * kMiB + (job.size - 1) * kMiB; }

std::size_t holdings() {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd + read_counter("pinned_bytes");
}

double sleep_seconds() { return job.full ? 40 : 3; }

void sleep_and_receive(std::size_t size) {
    const std::size_t before = holdings();
    sleep_outside_mpi(sleep_seconds());
    const std::size_t growth = std::max(holdings(), before) - before;
    std::printf("# %d senders, %.0f s: the receiver grew by %zu KiB\n", job.size - 1, sleep_seconds(),
                growth / kKiB);
    check(growth <= most_growth(), "the receiver grew by %zu KiB", growth / kKiB);
    give_signal();

    std::vector<std::byte> data(size);
    std::vector<std::uint64_t> received(job.size);
    for (int senders = job.size - 1; senders > 0;) {
        MPI_Status status;
        MPI_Recv(data.data(), static_cast<int>(size), MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                 &status);
        if (status.MPI_TAG == kLast) {
            --senders;
        } else {
            verify(data.data(), size, received[status.MPI_SOURCE]++);
        }
    }
}

// Returns how many additions it made. They go on, at any pace, until the receiver wakes.
std::int64_t flood(std::size_t size, Way way, const std::optional<Window>& window) {
    std::vector<std::byte> data(size);
    std::int64_t additions = 0;
    const double start = MPI_Wtime();
    double latest_addition = start;
    for (std::uint64_t number = 0; !has_signal(0); ++number) {
        fill(data.data(), size, number);
        MPI_Request request;
        MPI_Isend(data.data(), static_cast<int>(size), MPI_BYTE, 0, kData, MPI_COMM_WORLD, &request);
        for (int is_sent = 0; MPI_Test(&request, &is_sent, MPI_STATUS_IGNORE), is_sent == 0;) {
            if (window) {
                window->fetch_and_op<std::int64_t>(1, MPI_SUM, 0, 0);
                ++additions;
                if (!has_signal(0)) latest_addition = MPI_Wtime();
            } else if (way == Way::kWithBreaks && !has_signal(0)) {
                break_queue_pairs();
            }
            if (way != Way::kWithAtomics || job.size > 4) sleep_outside_mpi(0.005);
        }
    }
    check(way != Way::kWithAtomics || latest_addition - start > sleep_seconds() / 2,
          "atomics stopped %.1f s into the receiver's sleep", latest_addition - start);
    MPI_Send(nullptr, 0, MPI_BYTE, 0, kLast, MPI_COMM_WORLD);
    return additions;
}

void run(std::size_t size, Way way) {
    std::optional<Window> window;
    if (way == Way::kWithAtomics) window.emplace(Flavour::kAllocated, 8);
    ping_pong(20);
    MPI_Barrier(MPI_COMM_WORLD);
    std::int64_t additions = 0;
    if (job.rank == 0) {
        sleep_and_receive(size);
    } else {
        if (window) MPI_Win_lock_all(MPI_MODE_NOCHECK, *window);
        additions = flood(size, way, window);
        if (window) MPI_Win_unlock_all(*window);
    }
    MPI_Allreduce(MPI_IN_PLACE, &additions, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (window && job.rank == 0) check(window->own<std::int64_t>(0) == additions, "an addition was lost");
}

const Case alone("sleeper/flood", [] { run(8, Way::kMessagesAlone); });
const Case atomics("sleeper/flood_with_atomics", [] { run(4000, Way::kWithAtomics); });
const Case breaks("sleeper/flood_with_reconnections", [] { run(8000, Way::kWithBreaks); });

}  // namespace
}  // namespace btl_rdma::test
