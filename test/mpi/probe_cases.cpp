// Probes and matched probes.
#include "test/mpi/pair.hpp"

namespace btl_rdma::test {
namespace {

constexpr int kMessages = kSizesOfEachProtocol.size();

Expected message(int tag) { return {0, tag, kSizesOfEachProtocol[tag], 10ULL + tag}; }

// The leader sends one message of each size, in each of two modes, and its partner runs `take` on them.
template <class Take>
void offer_each_size(const Take& take) {
    for (const Parcel::StartSend call : {MPI_Isend, MPI_Issend}) {
        const Pair pair;
        if (!job.leads()) take(pair);
        std::vector<Parcel> parcels;
        std::vector<MPI_Request> requests;
        for (int tag = 0; tag < kMessages && job.leads(); ++tag) {
            parcels.emplace_back(message(tag).size).fill(message(tag).seed);
            requests.push_back(parcels.back().start(call, pair.peer, tag, pair.comm));
        }
        for (MPI_Request& request : requests) wait(request);
        pair.meet();
        int found = 0;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, pair.comm, &found, MPI_STATUS_IGNORE);
        check(found == 0, "a probe found a message that had been received");
    }
}

void receive_tag(const Pair& pair, int tag) {
    const Parcel parcel(message(tag).size);
    parcel.expect(parcel.receive(pair.peer, tag, pair.comm), message(tag));
}

const Case oldest("probe/finds_the_oldest_and_leaves_it", [] {
    offer_each_size([](const Pair& pair) {
        for (int tag = 0; tag < kMessages; ++tag) {
            MPI_Status status;
            MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, pair.comm, &status);
            expect_status(status, message(tag));
            int found = 0;
            MPI_Iprobe(pair.peer, MPI_ANY_TAG, pair.comm, &found, &status);
            check(found != 0, "a second probe missed the message");
            expect_status(status, message(tag));
            receive_tag(pair, tag);
        }
    });
});

const Case by_tag("probe/looks_past_other_tags", [] {
    offer_each_size([](const Pair& pair) {
        for (int tag = kMessages; tag-- > 0;) {
            MPI_Status status;
            for (int found = 0; found == 0;)
                MPI_Iprobe(tag % 2 == 0 ? MPI_ANY_SOURCE : pair.peer, tag, pair.comm, &found, &status);
            expect_status(status, message(tag));
            receive_tag(pair, tag);
        }
    });
});

const Case taken("probe/misses_what_a_receive_has_taken", [] {
    offer_each_size([](const Pair& pair) {
        const Parcel first(0);
        MPI_Request request = first.start_receive(MPI_ANY_SOURCE, MPI_ANY_TAG, pair.comm);
        MPI_Status status;
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, pair.comm, &status);
        expect_status(status, message(1));
        first.expect(wait(request), message(0));
        for (int tag = 1; tag < kMessages; ++tag) receive_tag(pair, tag);
    });
});

// Each wildcard must get the next message, although the earlier ones have not been received.
std::array<MPI_Message, kMessages> claim_all(const Pair& pair) {
    std::array<MPI_Message, kMessages> claimed{};
    for (int tag = 0; tag < kMessages; ++tag) {
        MPI_Status status;
        if (tag % 2 == 0) MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, pair.comm, &claimed[tag], &status);
        for (int found = 0; tag % 2 == 1 && found == 0;)
            MPI_Improbe(pair.peer, MPI_ANY_TAG, pair.comm, &found, &claimed[tag], &status);
        expect_status(status, message(tag));
    }
    int found = 0;
    MPI_Message none;
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, pair.comm, &found, &none, MPI_STATUS_IGNORE);
    check(found == 0, "a message was claimed twice");
    return claimed;
}

void receive_claimed(Shape shape, bool blocks) {
    offer_each_size([=](const Pair& pair) {
        std::array claimed = claim_all(pair);
        for (int tag = kMessages; tag-- > 0;) {
            const Parcel parcel(message(tag).size + 16, shape);
            MPI_Status status;
            if (blocks) {
                MPI_Mrecv(parcel.address(), parcel.count(), parcel.type(), &claimed[tag], &status);
            } else {
                MPI_Request request;
                MPI_Imrecv(parcel.address(), parcel.count(), parcel.type(), &claimed[tag], &request);
                status = wait(request);
            }
            parcel.expect(status, message(tag));
            check(claimed[tag] == MPI_MESSAGE_NULL, "the handle of a received message is not null");
        }
    });
}

const Case matched("probe/matched_and_received_in_reverse", [] {
    for (const Shape shape : kDenseAndSparse) {
        for (const bool blocks : {true, false}) receive_claimed(shape, blocks);
    }
});

}  // namespace
}  // namespace btl_rdma::test
