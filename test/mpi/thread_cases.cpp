// Eight threads in each rank, under MPI_THREAD_MULTIPLE.
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include <cinttypes>
#include <latch>
#include <thread>

#include "test/mpi/queue_pairs.hpp"
#include "test/mpi/window.hpp"

namespace btl_rdma::test {
namespace {

constexpr int kThreads = 8;

// The threads start their work at the same moment.
template <class Work>
void on_all_threads(const Work& work) {
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    require(level == MPI_THREAD_MULTIPLE, "getting MPI_THREAD_MULTIPLE, which takes --threads,");
    std::latch ready(kThreads);
    std::array<std::jthread, kThreads> threads;
    for (int thread = 0; thread < kThreads; ++thread) {
        threads[thread] = std::jthread([&, thread] {
            ready.arrive_and_wait();
            work(thread);
        });
    }
}

// ThreadSanitizer cannot see a request complete. This takes the lock that the plugin let go just before that.
void show_completion_to_sanitizer() {
#ifdef __SANITIZE_THREAD__
    read_counter("messages_sent");
#endif
}

// The PML copies a message after it has let go of that lock, and marks the request in its place.
void wait_for_all(std::vector<MPI_Request>& requests) {
#ifdef __SANITIZE_THREAD__
    const std::vector<MPI_Request> handles = requests;
#endif
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
#ifdef __SANITIZE_THREAD__
    for (MPI_Request handle : handles) __tsan_acquire(handle);
#endif
    show_completion_to_sanitizer();
}

// Sends a burst to the peer's thread of the same number, and receives one from it.
void swap_burst(int peer, int thread, const std::vector<std::size_t>& sizes, int round) {
    const auto seed = [&](int sender, std::size_t index) {
        return ((round * sizes.size() + index) * kThreads + thread) * job.size + sender;
    };
    std::vector<std::vector<std::byte>> out, in;
    std::vector<MPI_Request> requests;
    for (const std::size_t size : sizes) {
        fill(out.emplace_back(size).data(), size, seed(job.rank, in.size()));
        const int count = static_cast<int>(size);
        MPI_Isend(out.back().data(), count, MPI_BYTE, peer, thread, MPI_COMM_WORLD, &requests.emplace_back());
        MPI_Irecv(in.emplace_back(size).data(), count, MPI_BYTE, peer, thread, MPI_COMM_WORLD,
                  &requests.emplace_back());
    }
    wait_for_all(requests);
    for (std::size_t index = 0; index < in.size(); ++index) {
        verify(in[index].data(), sizes[index], seed(peer, index));
    }
}

void swap_bursts(const std::vector<std::size_t>& sizes, int rounds) {
    on_all_threads([&](int thread) {
        for (int round = 0; round < (job.full ? 10 * rounds : rounds); ++round) {
            swap_burst(job.partner(), thread, sizes, round);
        }
    });
}

const Case first_messages("first/eight_threads_at_once", [] {
    on_all_threads([](int thread) {
        const std::size_t size = thread % 4 == 3 ? kRendezvousSize : 8 << thread;
        swap_burst(job.rank ^ (1 + thread % (job.size - 1)), thread, {size}, 0);
    });
});

const Case small("thread/small_messages", [] {
    const Counter sent("messages_sent");
    swap_bursts({8, 0, 1, 200, 8, 8, 33, 1000, 8, 8, 64, 8}, 15);
    sent.expect_at_least(12 * 15 * kThreads);
});

// The buffers are freed after each burst, so registrations also end on all threads.
const Case mixed("thread/all_sizes", [] {
    const RdmaMeter meter;
    swap_bursts({8, 9 * kKiB, kRendezvousSize, 100, 40 * kKiB}, 2);
    swap_bursts({kMiB / 2 + 7}, 1);
    meter.expect(kThreads * kRendezvousSize, kThreads * kRendezvousSize);
});

const Case blocking("thread/blocking_ping_pong", [] {
    on_all_threads([](int thread) {
        for (int step = 0; step < (job.full ? 600 : 30); ++step) {
            const int expected = step * kThreads + thread;
            int value = expected;
            if (job.leads() == (step % 2 == 0)) {
                (step % 3 == 0 ? MPI_Ssend : MPI_Send)(&value, 1, MPI_INT, job.partner(), thread,
                                                       MPI_COMM_WORLD);
                show_completion_to_sanitizer();
                continue;
            }
            value = -1;
            MPI_Recv(&value, 1, MPI_INT, job.partner(), thread, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            check(value == expected, "thread %d received %d in place of %d", thread, value, expected);
        }
    });
});

const Case broken("thread/connection_breaks", [] {
    const Counter recoveries("recoveries");
    on_all_threads([](int thread) {
        for (int round = 0; round < 6; ++round) {
            swap_burst(job.partner(), thread, {8, 500, round == 2 ? kRendezvousSize : 8, 20 * kKiB}, round);
            if (job.leads() && thread == 0 && round % 3 == 1) break_queue_pairs();
        }
    });
    check(job.control || recoveries.growth_of_all_ranks() > 0, "no connection was made again");
});

const Case windows("thread/one_window", [] {
    constexpr std::size_t kSlot = 3000;
    const int rounds = job.full ? 100 : 5;
    const Window window(Flavour::kAllocated, 8 + kThreads * kSlot, Hint::kSingleIntrinsic);
    const Counter atomics("atomic_operations");
    {
        const SharedEpoch epoch(window);
        on_all_threads([&](int thread) {
            std::vector<std::byte> written(kSlot), read(kSlot);
            for (int round = 0; round < rounds; ++round) {
                fill(written.data(), kSlot, round * kThreads + thread);
                window.put(written.data(), kSlot, job.partner(), 8 + thread * kSlot);
                MPI_Win_flush(job.partner(), window);
                window.get(read.data(), kSlot, job.partner(), 8 + thread * kSlot);
                MPI_Win_flush(job.partner(), window);
                verify(read.data(), kSlot, round * kThreads + thread);
                window.fetch_and_op<std::int64_t>(1, MPI_SUM, 0, 0);
            }
        });
    }
    if (!job.leads()) atomics.expect_at_least(rounds * kThreads);
    const auto total = window.own<std::int64_t>(0);
    check(job.rank != 0 || total == rounds * kThreads * job.size, "the total is %" PRId64, total);
});

// For the sanitizer to find.
const Case planted("planted/race", [] {
    volatile int unguarded = 0;
    on_all_threads([&](int thread) { unguarded = thread; });
    swap_burst(job.partner(), 0, {8}, 0);
});

}  // namespace
}  // namespace btl_rdma::test
