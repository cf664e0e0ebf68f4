// Requests that are cancelled, and those that outlive their handle, their datatype or their communicator.
#include "test/mpi/pair.hpp"

namespace btl_rdma::test {
namespace {

bool was_cancelled(const MPI_Status& status) {
    int answer = 0;
    MPI_Test_cancelled(&status, &answer);
    return answer != 0;
}

// Of three like receives one is cancelled, and the two messages go to the others in order.
void cancel_one_of_three(int source, int tag, int victim) {
    const Pair pair;
    std::array parcels{Parcel(8), Parcel(8), Parcel(8)};
    if (job.leads()) {
        pair.meet();
        for (const int seed : {0, 1}) {
            parcels[0].fill(seed);
            parcels[0].send(MPI_Send, pair.peer, 5, pair.comm);
        }
        return;
    }
    std::array<MPI_Request, 3> requests{};
    for (int at = 0; at < 3; ++at) requests[at] = parcels[at].start_receive(source, tag, pair.comm);
    MPI_Cancel(&requests[victim]);
    check(was_cancelled(wait(requests[victim])), "a receive with no message was not cancelled");
    pair.meet();
    std::uint64_t seed = 0;
    for (int at = 0; at < 3; ++at) {
        if (at != victim) parcels[at].expect(wait(requests[at]), {pair.peer, 5, 8, seed++});
    }
    parcels[victim].expect(0, 0);
}

const Case unmatched("request/cancelled_receive_takes_nothing", [] {
    for (const int source : {0, MPI_ANY_SOURCE}) {
        for (const int tag : {5, MPI_ANY_TAG}) {
            for (const int victim : {0, 1, 2}) cancel_one_of_three(source, tag, victim);
        }
    }
});

const Case matched("request/matched_receive_is_not_cancelled", [] {
    const Pair pair;
    for (const Timing timing : kTimings) {
        for (const std::size_t size : kSizesOfEachProtocol) {
            Parcel own(size, Shape::kVector);
            MPI_Request request = start_delivery(pair, own, timing, size);
            pair.meet();
            if (!job.leads()) MPI_Cancel(&request);
            const MPI_Status status = wait(request);
            if (!job.leads()) own.expect(status, {pair.peer, 0, size, size});
        }
    }
});

const Case persistent("request/cancelled_persistent_receive_starts_again", [] {
    const Pair pair;
    Parcel in(1000), out(1000);
    MPI_Request request;
    MPI_Recv_init(in.address(), in.count(), in.type(), pair.peer, 0, pair.comm, &request);
    for (std::uint64_t round = 0; round < 3; ++round) {
        MPI_Start(&request);
        MPI_Cancel(&request);
        check(was_cancelled(wait(request)), "a persistent receive was not cancelled");
        MPI_Start(&request);
        pair.meet();
        out.fill(round);
        out.send(MPI_Send, pair.peer, 0, pair.comm);
        in.expect(wait(request), {pair.peer, 0, in.size(), round});
    }
    MPI_Request_free(&request);
});

// Neither PML takes a send back.
const Case sent("request/cancelled_send_is_delivered", [] {
    const Pair pair;
    for (const std::size_t size : kSizesOfEachProtocol) {
        Parcel in(size), out(size);
        out.fill(size);
        MPI_Request request = out.start(MPI_Isend, pair.peer, 0, pair.comm);
        MPI_Cancel(&request);
        pair.meet();
        in.expect(in.receive(pair.peer, 0, pair.comm), {pair.peer, 0, size, size});
        check(!was_cancelled(wait(request)), "a send that was delivered counts as cancelled");
    }
});

// `release` lets go of something while the message is under way, or has not even been matched.
template <class Release>
void release_early(const Release& release) {
    for (const Timing timing : kTimings) {
        for (const Shape shape : kDenseAndSparse) {
            for (const std::size_t size : kSizesOfEachProtocol) {
                Pair pair;
                Parcel own(size, shape);
                MPI_Request request = start_delivery(pair, own, timing, size);
                release(pair, own, request);
                // These would reuse whatever was freed too soon.
                Parcel other(64, Shape::kBackwards);
                deliver(Pair(), other, timing, other.size());

                wait(request);
                while (!own.holds(size, size)) poll();
                MPI_Barrier(MPI_COMM_WORLD);
            }
        }
    }
}

const Case freed("request/freed_while_active", [] {
    release_early([](Pair&, Parcel&, MPI_Request& request) { MPI_Request_free(&request); });
});

const Case no_type("request/outlives_its_datatype",
                   [] { release_early([](Pair&, Parcel& own, MPI_Request&) { own.free_type(); }); });

const Case no_comm("request/outlives_its_communicator", [] {
    release_early([](Pair& pair, Parcel&, MPI_Request&) { MPI_Comm_free(&pair.comm); });
});

const Case inactive("request/persistent_outlives_both", [] {
    for (const std::size_t size : kSizesOfEachProtocol) {
        Parcel own(size, Shape::kVector);
        MPI_Request request;
        {
            const Pair pair;
            job.leads() ? MPI_Send_init(own.address(), 1, own.type(), pair.peer, 0, pair.comm, &request)
                        : MPI_Recv_init(own.address(), 1, own.type(), pair.peer, 0, pair.comm, &request);
            own.free_type();
        }
        Parcel other(64, Shape::kBackwards);
        deliver(Pair(), other, Timing::kSentFirst, other.size());
        for (const int seed : {1, 2}) {
            if (job.leads()) own.fill(seed);
            MPI_Start(&request);
            wait(request);
            own.expect(size, seed);
        }
        MPI_Request_free(&request);
    }
});

}  // namespace
}  // namespace btl_rdma::test
