// The first and last messages of a job, and traffic among more than two ranks.
#include <array>

#include "test/mpi/harness.hpp"

namespace btl_rdma::test {
namespace {

std::uint64_t seed_of(int sender, int receiver, std::uint64_t number) {
    return (number * job.size + sender) * job.size + receiver;
}

// Gives a fault time to show. No result depends on its being long enough.
void linger() { sleep_outside_mpi(0.3); }

void await_all_others() {
    for (int rank = 1; rank < job.size; ++rank) await_signal_outside_mpi(rank);
}

const Case crossed("first/crossed", [] {
    Batch batch;
    for (const std::size_t size : {std::size_t{8}, 2 * kKiB, kRendezvousSize}) {
        for (int peer = 0; peer < job.size; ++peer) {
            if (peer == job.rank) continue;
            batch.send({size, seed_of(job.rank, peer, size)}, peer);
            batch.receive({size, seed_of(peer, job.rank, size)}, peer);
        }
    }
    batch.finish();
});

const Case lazy("first/connects_on_first_use", [] {
    if (job.rank != 0) {
        Message(8, job.rank).receive(0);
        Message(8, job.rank).send(0);
        return;
    }
    linger();
    check(read_counter("connections") == 0, "a connection was made before any message");
    for (int peer = 1; peer < job.size; ++peer) {
        Message(8, peer).send(peer);
        Message(8, peer).receive(peer);
    }
    check(job.control || read_counter("connections") >= job.size - 1U, "fewer connections than peers");
});

// Rank 0 never names a peer, and is outside MPI when they call.
const Case stranger("first/sender_unknown_to_sleeping_receiver", [] {
    if (job.rank == 0) {
        give_signal();
        await_all_others();
        for (int count = 1; count < job.size; ++count) {
            MPI_Status status;
            std::array<std::byte, 8> data{};
            MPI_Recv(data.data(), data.size(), MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
                     &status);
            verify(data.data(), data.size(), status.MPI_SOURCE);
        }
        return;
    }
    // MPI_T would not count a message that rank 0 took in before it had made its handles.
    await_signal_outside_mpi(0);
    if (job.control) give_signal();  // TCP's handshake needs the receiver
    Message(8, job.rank).send(0);
    if (!job.control) give_signal();
});

const Case last_sends("last/sends_are_delivered", [] {
    if (job.leads()) linger();
    for (int number = 0; number < 300; ++number) {
        Message message(1 + number % 200, number);
        job.leads() ? message.receive(job.partner()) : message.send(job.partner());
    }
    check(job.control || read_counter(job.leads() ? "messages_received" : "messages_sent") > 0,
          "the plugin carried no message");
});

// The sender never waits: MPI_Finalize alone must push out what credits held back.
const Case last_freed("last/freed_requests_are_delivered", [] {
    constexpr int kMessages = 2000;
    static std::vector<Message> messages;
    messages.reserve(kMessages);
    for (int number = 0; number < kMessages; ++number) messages.emplace_back(1 + number % 500, number);
    if (job.leads()) linger();
    for (Message& message : messages) {
        if (job.leads()) {
            message.receive(job.partner());
        } else {
            MPI_Request request = message.start_send(job.partner());
            MPI_Request_free(&request);
        }
    }
    check(job.control || read_counter(job.leads() ? "messages_received" : "messages_sent") > 0,
          "the plugin carried no message");
});

// Programs do leave messages unreceived. The job must end, also with its handshakes still under way.
const Case last_unreceived("last/unreceived_sends_do_not_hang", [] {
    static Message message(8, 0);
    for (int peer = 0; peer < job.size; ++peer) {
        if (peer == job.rank) continue;
        MPI_Request request = message.start_send(peer);
        MPI_Request_free(&request);
    }
});

const Case flood(
    "group/flood_to_a_sleeper",
    [] {
        constexpr std::uint64_t kMessages = 3000;
        const auto message = [](int sender, std::uint64_t number) {
            const std::size_t size = number % 1000 == 999 ? kRendezvousSize : number * 37 % 700;
            return Message(size, seed_of(sender, 0, number));
        };
        const Counter stalls("credit_stalls");
        if (job.rank == 0) {
            await_all_others();
            for (std::uint64_t number = 0; number < kMessages; ++number) {
                for (int sender = 1; sender < job.size; ++sender) message(sender, number).receive(sender);
            }
        } else {
            Batch batch;
            for (std::uint64_t number = 0; number < kMessages; ++number)
                batch.send(message(job.rank, number), 0);
            give_signal();
            batch.finish();
        }
        check(stalls.growth_of_all_ranks() > 0 || job.control, "no sender ran out of credits");
    },
    4);

const Case all_to_all(
    "group/all_to_all",
    [] {
        for (const std::size_t size : {std::size_t{1}, std::size_t{333}, 9 * kKiB + 1, kRendezvousSize + 3}) {
            std::vector<std::byte> out(size * job.size), in(out.size());
            for (int peer = 0; peer < job.size; ++peer)
                fill(&out[peer * size], size, seed_of(job.rank, peer, size));
            const int count = static_cast<int>(size);
            MPI_Alltoall(out.data(), count, MPI_BYTE, in.data(), count, MPI_BYTE, MPI_COMM_WORLD);
            for (int peer = 0; peer < job.size; ++peer)
                verify(&in[peer * size], size, seed_of(peer, job.rank, size));
        }
    },
    4);

// With ranks dealt to two hosts in turn, rank ^ 2 shares this rank's host.
void exchange_on_this_host() {
    for (std::size_t size = 1; size < kRendezvousSize; size *= 5) exchange(job.rank ^ 2, size, size);
    exchange(job.rank ^ 2, kMiB, 0);
}

const Case loopback(
    "group/same_host_by_loopback",
    [] {
        const Counter sent("messages_sent");
        const RdmaMeter meter;
        exchange_on_this_host();
        sent.expect_at_least(8);
        meter.expect(kMiB, kMiB);
    },
    4);

const Case shared_memory(
    "script/same_host_by_shared_memory",
    [] {
        const Counter sent("messages_sent"), got("bytes_got"), put("bytes_put");
        exchange_on_this_host();
        for (const Counter* counter : {&sent, &got, &put}) counter->expect_exactly(0);
        const RdmaMeter meter;
        exchange(job.partner(), kMiB, 0);
        meter.expect(kMiB, kMiB);
    },
    4);

}  // namespace
}  // namespace btl_rdma::test
