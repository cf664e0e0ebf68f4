// Which receive gets which message: wildcards, order and communicators.
#include <algorithm>
#include <numeric>
#include <random>

#include "test/mpi/pair.hpp"

namespace btl_rdma::test {
namespace {

constexpr std::size_t kLargest = kSizesOfEachProtocol.back();

// Mostly small.
std::size_t size_of(std::size_t number) {
    return kSizesOfEachProtocol[number % 7 == 0 ? number / 7 % kSizesOfEachProtocol.size() : number % 3];
}

struct Sends {
    void add(const Expected& message, int peer, MPI_Comm comm, Parcel::StartSend call = MPI_Isend) {
        parcels.emplace_back(message.size).fill(message.seed);
        requests.push_back(parcels.back().start(call, peer, message.tag, comm));
    }
    void finish() { MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE); }

    std::vector<Parcel> parcels;
    std::vector<MPI_Request> requests;
};

struct Receives {
    void add(int source, int tag, MPI_Comm comm, const Expected& message) {
        requests.push_back(parcels.emplace_back(message.size).start_receive(source, tag, comm));
        messages.push_back(message);
    }
    void finish() {
        for (std::size_t at = 0; at < requests.size(); ++at)
            parcels[at].expect(wait(requests[at]), messages[at]);
    }

    std::vector<Parcel> parcels;
    std::vector<MPI_Request> requests;
    std::vector<Expected> messages;
};

// With one sender the outcome does not depend on timing: each receive gets the oldest message that it accepts
// and that no earlier receive gets.
void match_at_random(Timing timing, unsigned seed) {
    const Pair pair;
    std::minstd_rand random(seed);
    std::vector<Expected> messages(150);
    for (std::size_t number = 0; number < messages.size(); ++number)
        messages[number] = {0, static_cast<int>(random() % 5), size_of(number), number};
    Sends sends;
    Receives receives;
    const auto send = [&] {
        for (const Expected& message : messages)
            sends.add(message, pair.peer, pair.comm, random() % 4 == 0 ? MPI_Issend : MPI_Isend);
    };
    const auto post = [&] {
        while (!messages.empty()) {
            const int tag = random() % 3 == 0 ? MPI_ANY_TAG : messages[random() % messages.size()].tag;
            const auto oldest =
                tag == MPI_ANY_TAG ? messages.begin() : std::ranges::find(messages, tag, &Expected::tag);
            receives.add(random() % 2 == 0 ? MPI_ANY_SOURCE : pair.peer, tag, pair.comm, *oldest);
            messages.erase(oldest);
        }
    };
    in_turn(pair, timing, send, post);
    receives.finish();
    sends.finish();
}

void match_in_rounds(Timing timing) {
    for (unsigned seed = 1; seed <= (job.full ? 40 : 3); ++seed) match_at_random(timing, seed);
}

const Case posted("matching/wildcards_posted_first", [] { match_in_rounds(Timing::kPostedFirst); });
const Case unexpected("matching/wildcards_sent_first", [] { match_in_rounds(Timing::kSentFirst); });

// All ranks of `comm` send to all that they can name, and take their messages as they come.
void gather_from_any_source(MPI_Comm comm, int peers) {
    constexpr int kMessages = 43;
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    const auto message = [](int source, int number) {
        return Expected{source, number % 4, size_of(number), 1000ULL * source + number};
    };
    Sends sends;
    for (int number = 0; number < kMessages; ++number) {
        for (int peer = 0; peer < peers; ++peer) sends.add(message(rank, number), peer, comm);
    }
    std::vector<int> taken(peers);
    for (int count = 0; count < peers * kMessages; ++count) {
        const Parcel parcel(kLargest);
        const MPI_Status status = parcel.receive(MPI_ANY_SOURCE, MPI_ANY_TAG, comm);
        parcel.expect(status, message(status.MPI_SOURCE, taken.at(status.MPI_SOURCE)++));
    }
    sends.finish();
}

// With two ranks on each host, the sources are the rank itself, shared memory and the network.
const Case any_source("matching/any_source_over_every_path", [] {
    MPI_Comm reversed = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -job.rank, &reversed);
    gather_from_any_source(reversed, job.size);
    MPI_Comm_free(&reversed);
});

// The second split gives groups of unequal size, if there are more than two ranks.
const Case between_groups("matching/intercommunicators", [] {
    for (const bool is_in_first : {job.leads(), job.rank == 0}) {
        MPI_Comm group = MPI_COMM_NULL, both = MPI_COMM_NULL, merged = MPI_COMM_NULL;
        int peers = 0;
        MPI_Comm_split(MPI_COMM_WORLD, is_in_first ? 0 : 1, job.rank, &group);
        MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, is_in_first ? 1 : 0, 0, &both);
        MPI_Comm_remote_size(both, &peers);
        gather_from_any_source(both, peers);
        MPI_Intercomm_merge(both, is_in_first ? 1 : 0, &merged);
        gather_from_any_source(merged, job.size);
        for (MPI_Comm* comm : {&merged, &both, &group}) MPI_Comm_free(comm);
    }
});

const Case collectives("matching/any_tag_leaves_collectives_alone", [] {
    const Pair pair;
    Parcel own(8), shared(kRendezvousSize);
    MPI_Request wildcard = own.start_receive(MPI_ANY_SOURCE, MPI_ANY_TAG, pair.comm), broadcast;
    if (job.leads()) shared.fill(1);
    MPI_Bcast(shared.address(), shared.count(), shared.type(), 0, pair.comm);
    shared.expect(shared.size(), 1);

    // The leader's part of this one waits at its partner, among the unexpected messages.
    int value = job.leads() ? 42 : 0, found = 0;
    if (!job.leads()) pair.meet();
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, pair.comm, &found, MPI_STATUS_IGNORE);
    check(found == 0 && !is_complete(wildcard), "a wildcard met a collective's message");
    MPI_Ibcast(&value, 1, MPI_INT, 0, pair.comm, &broadcast);
    if (job.leads()) pair.meet();
    wait(broadcast);
    check(value == 42, "the broadcast gave %d", value);

    pair.meet();
    Sends sends;
    sends.add({0, 3, 8, 2}, pair.peer, pair.comm);
    own.expect(wait(wildcard), {pair.peer, 3, 8, 2});
    sends.finish();
});

const Case apart("matching/communicators_are_apart", [] {
    for (const Timing timing : kTimings) {
        const std::array<Pair, 20> pairs;
        Sends sends;
        Receives receives;
        const auto send = [&] {
            for (std::size_t at = 0; at < pairs.size(); ++at)
                sends.add({0, 0, size_of(at), at}, 1, pairs[at].comm);
        };
        const auto post = [&] {
            for (std::size_t at = pairs.size(); at-- > 0;)
                receives.add(at % 2 == 0 ? MPI_ANY_SOURCE : 0, 0, pairs[at].comm, {0, 0, size_of(at), at});
        };
        in_turn(pairs.back(), timing, send, post);
        receives.finish();
        sends.finish();
    }
});

// Each takes the number of the one before. Its first message may arrive before the receiver has made it.
const Case reused("matching/communicators_come_and_go", [] {
    for (std::size_t round = 0; round < 60; ++round) {
        MPI_Comm comm = MPI_COMM_NULL;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        Sends sends;
        Receives receives;
        for (std::size_t number = round; number <= round + round % 3; ++number) {
            sends.add({job.rank, 0, size_of(number), number}, job.partner(), comm);
            receives.add(job.partner(), 0, comm, {job.partner(), 0, size_of(number), number});
        }
        receives.finish();
        sends.finish();
        MPI_Comm_free(&comm);
    }
});

// The tags reach up to the largest, and are received in the reverse of the order in which they are sent.
const Case many("matching/thousands_of_tags", [] {
    constexpr int kMessages = 3000;
    int *largest = nullptr, found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void*>(&largest), &found);
    const auto tag_of = [&](int number) { return *largest - number * (*largest / kMessages); };
    for (const Timing timing : kTimings) {
        const Pair pair;
        std::vector<int> numbers(kMessages), values(kMessages, -1);
        std::iota(numbers.begin(), numbers.end(), 0);
        std::vector<MPI_Request> requests(kMessages);
        const auto send = [&] {
            for (const int& at : numbers) MPI_Isend(&at, 1, MPI_INT, 1, tag_of(at), pair.comm, &requests[at]);
        };
        const auto post = [&] {
            for (int at = kMessages; at-- > 0;)
                MPI_Irecv(&values[at], 1, MPI_INT, 0, tag_of(at), pair.comm, &requests[at]);
        };
        in_turn(pair, timing, send, post);
        MPI_Waitall(kMessages, requests.data(), MPI_STATUSES_IGNORE);
        check(job.leads() || values == numbers, "a message went to the receive of another tag");
    }
});

}  // namespace
}  // namespace btl_rdma::test
