// What a job takes of its devices, as the simulated fabric counts it.
#include <infiniband/verbs.h>

#include <atomic>
#include <cinttypes>
#include <cstdio>

#include "test/mpi/fabric_counts.hpp"
#include "test/mpi/window.hpp"
#include "tools/accept/workload/next_definition.hpp"

namespace btl_rdma::test {
namespace {

const Case registered_once("counted/a_message_is_registered_once", [] {
    ping_pong(1);
    const std::uint64_t before = fabric_count("registrations");
    Message message(64 * kKiB, 1);
    job.leads() ? message.send(job.partner()) : message.receive(job.partner());
    const std::uint64_t made = fabric_count("registrations") - before;
    check(made == 1, "%" PRIu64 " registrations", made);
});

// Each new connection finds the registration cache full, and the earlier connections idle.
const Case in_turn("counted/one_peer_after_another", [] {
    std::vector<std::vector<std::byte>> buffers;
    for (int step = 1; step < job.size; ++step) {
        const int peer = job.rank ^ step;
        if (peer >= job.size) continue;
        constexpr std::size_t kSize = 200 * kKiB;
        std::byte* const out = buffers.emplace_back(2 * kSize).data();
        fill(out, kSize, job.rank);
        MPI_Sendrecv(out, kSize, MPI_BYTE, peer, 0, out + kSize, kSize, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        verify(out + kSize, kSize, peer);
    }
});

constexpr int kBurst = 16;
constexpr int kLeastRanks = 16;
constexpr std::size_t kBurstMessageBytes = 1000;
constexpr std::size_t kBufferBytes = 8 * kKiB;

// The device is to say when fewer than so many buffers are left in the shared receive queue. The plugin
// raises this mark to the queue's new size only once all the buffers are posted. The pinned bytes cannot tell
// that, since they also rise while the queue is still growing.
std::atomic<std::uint32_t> low_water_mark;

void send_burst(int first) {
    for (int number = first; number < first + kBurst; ++number)
        Message(kBurstMessageBytes, 100 * job.rank + number).send(0);
}

template <class Condition>
bool holds_within(int seconds, const Condition& condition) {
    for (int turn = 0; turn < 20 * seconds && !condition(); ++turn) sleep_outside_mpi(0.05);
    return condition();
}

// The first bursts make the queue grow. Then all send again, and access the window, while its owner computes.
void compute_through_bursts() {
    const std::uint64_t at_rest = read_counter("pinned_bytes");
    const std::uint32_t for_credits = (job.size - 1) * kBurst;
    check(holds_within(60, [&] { return low_water_mark >= for_credits; }), "the queue did not grow");
    check(read_counter("pinned_bytes") >= for_credits * kBufferBytes,
          "its buffers are not counted as pinned");
    const std::uint64_t waits = fabric_count("rnr_waits");
    give_signal();
    for (int rank = 1; rank < job.size; ++rank) await_signal_outside_mpi(rank);
    const std::uint64_t later_waits = fabric_count("rnr_waits") - waits;
    std::printf("# %d senders: %" PRIu64 " waits for a receive until the queue had grown from %" PRIu64
                " to %" PRIu64 " KiB, and %" PRIu64 " after\n",
                job.size - 1, waits, at_rest / kKiB, read_counter("pinned_bytes") / kKiB, later_waits);
    check(later_waits == 0, "%" PRIu64 " waits for a receive", later_waits);
}

const Case burst(
    "counted/bursts_to_a_computing_rank",
    [] {
        const Window window(Flavour::kCreated, 8 * job.size, Hint::kSingleIntrinsic);
        for (int rank = 1; rank < job.size; ++rank) {
            if (job.rank == 0 || job.rank == rank) exchange(rank - job.rank, 8, 0);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        if (job.rank == 0) {
            compute_through_bursts();
            for (int rank = 1; rank < job.size; ++rank) {
                for (int number = 0; number < 2 * kBurst; ++number)
                    Message(kBurstMessageBytes, 100 * rank + number).receive(rank);
                check(window.own<std::int64_t>(8 * rank) == rank, "the put of rank %d is missing", rank);
            }
            check(window.own<std::int64_t>(0) == job.size - 1, "an addition is missing");
        } else {
            sleep_outside_mpi(0.5);
            send_burst(0);
            await_signal_outside_mpi(0);
            send_burst(kBurst);
            const std::int64_t own = job.rank;
            MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOCHECK, window);
            window.put(&own, sizeof own, 0, 8 * job.rank);
            window.fetch_and_op<std::int64_t>(1, MPI_SUM, 0, 0);
            MPI_Win_unlock(0, window);
            give_signal();
            for (int rank = 1; rank < job.size; ++rank) await_signal_outside_mpi(rank);
        }
    },
    kLeastRanks);

// This follows the case above.
const Case shrinks(
    "counted/the_receive_queue_shrinks_again",
    [] {
        ping_pong(1);
        if (job.rank != 0) return await_signal_outside_mpi(0);
        const std::uint64_t grown = read_counter("pinned_bytes");
        const std::uint64_t most = grown - (job.size - 1 - 4) * kBurst * kBufferBytes;
        check(holds_within(30, [&] { return read_counter("pinned_bytes") <= most; }), "it has not shrunk");
        std::printf("# it shrank from %" PRIu64 " to %" PRIu64 " KiB\n", grown / kKiB,
                    read_counter("pinned_bytes") / kKiB);
        give_signal();
    },
    kLeastRanks);

}  // namespace
}  // namespace btl_rdma::test

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* srq_attr, int srq_attr_mask) {
    static auto* const next = btl_rdma::workload::next_definition<decltype(ibv_modify_srq)>("ibv_modify_srq");
    if ((srq_attr_mask & IBV_SRQ_LIMIT) != 0) btl_rdma::test::low_water_mark = srq_attr->srq_limit;
    return next(srq, srq_attr, srq_attr_mask);
}
