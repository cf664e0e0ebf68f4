// Processes that join the job and leave it again.
#include <array>
#include <cstdio>

#include "test/mpi/harness.hpp"
#include "test/mpi/holdings.hpp"
#include "test/mpi/queue_pairs.hpp"

namespace btl_rdma::test {
namespace {

// With every process of the other group: enough small messages to earn a ring, and a large one.
void talk_across(MPI_Comm other_group) {
    // Kept, so that the registration cache is no cause for pinned memory to change.
    static std::vector<std::byte> out(kRendezvousSize), in(kRendezvousSize);
    int own_rank = 0, peers = 0;
    MPI_Comm_rank(other_group, &own_rank);
    MPI_Comm_remote_size(other_group, &peers);
    for (int peer = 0; peer < peers; ++peer) {
        for (int number = 0; number <= 40; ++number) {
            const int count = number == 40 ? kRendezvousSize : 1 + number;
            fill(out.data(), count, number * 100 + own_rank);
            MPI_Sendrecv(out.data(), count, MPI_BYTE, peer, 0, in.data(), count, MPI_BYTE, peer, 0,
                         other_group, MPI_STATUS_IGNORE);
            verify(in.data(), count, number * 100 + peer);
        }
    }
}

void talk_and_disconnect(MPI_Comm other_group) {
    const Counter got("bytes_got");
    talk_across(other_group);
    got.expect_at_least(kRendezvousSize);
    MPI_Comm_disconnect(&other_group);
}

// Only failures are heard from a child: on stderr, and by its exit status, which ends the job.
MPI_Comm join_parent() {
    require(std::freopen("/dev/null", "w", stdout) != nullptr, "silencing the child");
    MPI_Comm parent = MPI_COMM_NULL;
    MPI_Comm_get_parent(&parent);
    require(parent != MPI_COMM_NULL, "finding the parent");
    return parent;
}

const Case child(
    "child/talk", [] { talk_and_disconnect(join_parent()); }, 1);

constexpr int kCallersWord = 0x5eed;

const Case caller(
    "child/call",
    [] {
        MPI_Comm parent = join_parent();
        MPI_Ssend(&kCallersWord, 1, MPI_INT, 0, 0, parent);
        MPI_Comm_disconnect(&parent);
    },
    1);

MPI_Comm spawn(std::string name, const char* host, MPI_Comm parents) {
    const std::string program = std::filesystem::read_symlink("/proc/self/exe");
    std::string control = "--control";
    std::array<char*, 3> arguments{name.data(), job.control ? control.data() : nullptr, nullptr};
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "host", host);
    MPI_Comm children = MPI_COMM_NULL;
    MPI_Comm_spawn(program.c_str(), arguments.data(), 1, info, 0, parents, &children, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    return children;
}

void spawn_and_talk(const char* host) { talk_and_disconnect(spawn("child/talk", host, MPI_COMM_WORLD)); }

struct Holdings {
    long queue_pairs = count_queue_pairs();
    long descriptors = count_descriptors();
    long threads = count_threads();
    long pinned_by_plugin = static_cast<long>(read_counter("pinned_bytes") / kKiB);
    long pinned_by_kernel = pinned_kib();

    bool operator==(const Holdings&) const = default;
    std::string describe() const {
        return std::to_string(queue_pairs) + " queue pairs, " + std::to_string(descriptors) +
               " descriptors, " + std::to_string(threads) + " threads, " + std::to_string(pinned_by_plugin) +
               " KiB pinned (" + std::to_string(pinned_by_kernel) + " by the kernel's account)";
    }
};

// Connections end a little after MPI_Comm_disconnect has returned.
template <class Condition>
Holdings await_holdings(const Condition& is_reached) {
    for (const double end = MPI_Wtime() + 20; !is_reached(Holdings()) && MPI_Wtime() < end;) {
        int found = 0;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
        sleep_outside_mpi(0.005);
    }
    return {};
}

// Pools, the watch for unmapping and the way to the subnet administrator come with first use, and stay. So
// only the queue pairs are compared with the very start, and the rest with the state after a guest on each
// host.
const Case cycles("spawn/cycles_leave_nothing", [] {
    const int count = job.full ? 20 : 3;
    ping_pong(100);
    const int queue_pairs = count_queue_pairs();
    spawn_and_talk("n1");
    spawn_and_talk("n2");
    const Holdings start =
        await_holdings([&](const Holdings& now) { return now.queue_pairs == queue_pairs; });
    check(start.queue_pairs == queue_pairs, "a guest's queue pair is left");
    for (int cycle = 0; cycle < count; ++cycle) spawn_and_talk(cycle % 2 == 0 ? "n1" : "n2");
    const Holdings end = await_holdings([&](const Holdings& now) { return now == start; });
    check(end == start, "began with %s; ended with %s", start.describe().c_str(), end.describe().c_str());
    if (job.rank == 0) std::printf("# after %d cycles: %s\n", count, end.describe().c_str());
});

const Case once("spawn/on_each_host", [] {
    spawn_and_talk("n1");
    spawn_and_talk("n2");
});

// An answer needs no addresses, so their look-up is put off. The launcher never answers one for a job that
// has ended.
const Case answered("spawn/a_guest_that_is_only_answered_leaves", [] {
    if (job.rank == 0) {
        MPI_Comm guest = spawn("child/call", "n1", MPI_COMM_SELF);
        int word = 0;
        MPI_Probe(0, 0, guest, MPI_STATUS_IGNORE);
        MPI_Recv(&word, 1, MPI_INT, 0, 0, guest, MPI_STATUS_IGNORE);
        check(word == kCallersWord, "the guest's word is wrong");
        MPI_Comm_disconnect(&guest);
        sleep_outside_mpi(1);
    }
    ping_pong(10);
});

// The ranks of one host accept those of the other.
const Case reconnect("spawn/connect_accept_disconnect", [] {
    MPI_Comm host = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, job.rank % 2, job.rank, &host);
    std::array<char, MPI_MAX_PORT_NAME> port{};
    for (int round = 0; round < 3; ++round) {
        if (job.rank == 0) MPI_Open_port(MPI_INFO_NULL, port.data());
        MPI_Bcast(port.data(), port.size(), MPI_CHAR, 0, MPI_COMM_WORLD);
        MPI_Comm other_group = MPI_COMM_NULL;
        (job.leads() ? MPI_Comm_accept : MPI_Comm_connect)(port.data(), MPI_INFO_NULL, 0, host, &other_group);
        talk_and_disconnect(other_group);
        if (job.rank == 0) MPI_Close_port(port.data());
    }
    MPI_Comm_free(&host);
});

}  // namespace
}  // namespace btl_rdma::test
