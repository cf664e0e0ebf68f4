// Jobs for scripts, which act on them while they run or look at what they print.
//
// Rank 0 signals when the script may act, and the script answers with a signal in the name of rank 1. Those
// are the entries 1.0 and 1.1 in the signal directory, since such a case opens its job.
#include <cinttypes>
#include <cstdio>
#include <utility>

#include "test/mpi/window.hpp"

namespace btl_rdma::test {
namespace {

void exchange_both_kinds() {
    exchange(job.partner(), 100, 1);
    exchange(job.partner(), kRendezvousSize, 2);
}

void hold() {
    if (job.rank != 0) return;
    give_signal();
    await_signal_outside_mpi(1);
}

// The last round begins after the script's signal. Returns their number.
template <class Round>
int repeat_until_told(const Round& round) {
    int rounds = 0;
    for (int was_told = 0; was_told == 0;) {
        if (job.rank == 0 && rounds == 1) give_signal();
        if (job.rank == 0 && rounds >= 1) was_told = has_signal(1) ? 1 : 0;
        MPI_Bcast(&was_told, 1, MPI_INT, 0, MPI_COMM_WORLD);
        round(rounds++);
    }
    return rounds;
}

const Case held("script/held", [] {
    exchange(job.partner(), 100, 0);
    hold();
    exchange_both_kinds();
});

const Case held_early("script/held_before_contact", [] {
    hold();
    if (job.rank == 0) check(read_counter("connections") == 0, "a connection came before any message");
    job.leads() ? Message(8, 0).send(job.partner()) : Message(8, 0).receive(job.partner());
    exchange_both_kinds();
});

const Case one_way("script/rank_0_only_receives", [] {
    if (job.rank != 0) {
        Message(8, 0).send(0);
        await_signal_outside_mpi(1);
        return Message(8, 1).send(0);
    }
    Message(8, 0).receive(1);
    give_signal();
    Message(8, 1).receive(1);
});

const Case busy("script/busy", [] {
    const Counter by_ring("ring_packets_sent"), got("bytes_got");
    repeat_until_told([](std::uint64_t round) {
        ping_pong(12);
        Batch batch;
        for (std::uint64_t number = 0; number < 30; ++number) {
            const std::size_t size = number == 15 ? kMiB + round : (round + number) * 997 % (20 * kKiB);
            batch.send({size, 64 * round + 2 * number + job.rank}, job.partner());
            batch.receive({size, 64 * round + 2 * number + job.partner()}, job.partner());
        }
        batch.finish();
    });
    by_ring.expect_at_least(1);
    got.expect_at_least(kMiB);
});

// Each rank prints how many of its rounds stalled, and the rate of those after the last stall.
const Case steady("script/steady", [] {
    constexpr double kStallSeconds = 2;
    constexpr std::size_t kSize = kMiB;
    std::vector<std::byte> out(kSize), in(kSize);
    int stalls = 0, rounds = 0;
    double since = MPI_Wtime(), latest = since;
    repeat_until_told([&](int round) {
        ping_pong(10);
        fill(out.data(), kSize, 2 * round + job.rank);
        MPI_Sendrecv(out.data(), kSize, MPI_BYTE, job.partner(), 0, in.data(), kSize, MPI_BYTE, job.partner(),
                     0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        verify(in.data(), kSize, 2 * round + job.partner());
        const double before = std::exchange(latest, MPI_Wtime());
        ++rounds;
        if (latest - before < kStallSeconds && round > 0) return;
        stalls += round > 0 ? 1 : 0;
        rounds = 0;
        since = latest;
    });
    std::printf("# rank %d: %d stalls, then %.2f rounds a second\n", job.rank, stalls,
                rounds / (latest - since));
});

// Every rank talks to every other, so a fault of one host is felt on all.
const Case all_to_all("script/all_to_all", [] {
    repeat_until_told([](std::uint64_t round) {
        Batch batch;
        for (int peer = 0; peer < job.size; ++peer) {
            if (peer == job.rank) continue;
            batch.send({200, round + job.rank}, peer);
            batch.receive({200, round + peer}, peer);
        }
        batch.finish();
    });
});

const Case small("script/small_messages",
                 [] { repeat_until_told([](int /*round*/) { ping_pong(100, kKiB); }); });

// The message's buffer has been registered for the rail that the script then takes away.
const Case announced("script/held_in_a_rendezvous", [] {
    ping_pong(1);
    Message message(200 * kKiB, 1);
    if (job.rank == 0) {
        MPI_Probe(1, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        hold();
    }
    job.leads() ? message.receive(job.partner()) : message.send(job.partner());
    exchange_both_kinds();
});

// The puts bring every rail into use.
const Case adding("script/adding", [] {
    constexpr int kAdditions = 20;
    constexpr std::size_t kSize = kMiB / 2;
    const Window window(Flavour::kAllocated, 8 + kSize, Hint::kSingleIntrinsic);
    std::vector<std::byte> written(kSize);
    const int rounds = repeat_until_told([&](int round) {
        fill(written.data(), kSize, round);
        {
            const SharedEpoch epoch(window);
            window.put(written.data(), kSize, job.partner(), 8);
            for (int count = 0; count < kAdditions; ++count)
                window.fetch_and_op<std::int64_t>(1, MPI_SUM, count % 2, 0);
        }
        verify(window.data() + 8, kSize, round);
        MPI_Barrier(MPI_COMM_WORLD);
    });
    const auto total = window.own<std::int64_t>(0);
    check(job.rank > 1 || total == rounds * job.size * kAdditions / 2, "the total is %" PRId64, total);
});

const Case large("script/64_mib", [] {
    constexpr std::size_t kSize = 64 * kMiB;
    std::vector<std::byte> data(kSize);
    if (!job.leads()) fill(data.data(), kSize, 1);
    // The second rail connects with the first large message.
    exchange(job.partner(), kRendezvousSize, 0);
    sleep_outside_mpi(0.3);
    const double start = MPI_Wtime();
    job.leads() ? receive(data.data(), kSize, job.partner()) : send(data.data(), kSize, job.partner());
    if (job.rank == 0) std::printf("# 64 MiB took %.0f ms\n", 1e3 * (MPI_Wtime() - start));
    verify(data.data(), kSize, 1);
});

// Nothing follows these messages, so the report at the end must show what MPI_T shows here.
const Case counted("last/known_traffic", [] {
    for (int number = 0; number < 1000; ++number) {
        Message message(100, number);
        job.leads() ? message.send(job.partner()) : message.receive(job.partner());
    }
    job.leads() ? Message(kMiB, 0).receive(job.partner()) : Message(kMiB, 0).send(job.partner());
    for (const char* name : {"messages_sent", "bytes_sent", "messages_received", "bytes_received",
                             "bytes_got", "rail0_bytes_sent", "rail0_rdma_bytes", "peak_pinned_bytes"}) {
        if (job.rank == 0) std::printf("# MPI_T %s %" PRIu64 "\n", name, read_counter(name));
    }
});

// It passes on any transport.
const Case any_transport(
    "script/any_transport", [] { exchange(job.size % 2 == 0 ? job.partner() : job.rank, 100, 0); }, 1);

}  // namespace
}  // namespace btl_rdma::test
