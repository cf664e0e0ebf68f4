// With Open MPI 5.0's fault tolerance on: pending requests end when their communicator is revoked or their
// peer dies.
#include <csignal>

#include "test/mpi/pair.hpp"

#if OMPI_MAJOR_VERSION >= 5
#include <mpi-ext.h>

namespace btl_rdma::test {
namespace {

enum Tag { kNeverReceived, kNeverSent, kAnnounced };

void expect_error(int error, int expected, const char* what) {
    check(error_class(error) == expected, "%s gave the error class %d in place of %d", what,
          error_class(error), expected);
}

// Under ob1, a send counts as a success if its receiver's refusal comes before the news of the revocation.
void expect_send_error(int error, int expected, const char* what) {
    if (error == MPI_SUCCESS && expected == MPIX_ERR_REVOKED && !job.own_pml) return;
    expect_error(error, expected, what);
}

// Sends and receives that the peer never matches.
class Unmatched {
  public:
    explicit Unmatched(const Pair& pair) {
        for (const Shape shape : kDenseAndSparse) {
            sends_.push_back(
                sources_.emplace_back(kMiB, shape).start(MPI_Isend, pair.peer, kNeverReceived, pair.comm));
            sends_.push_back(
                sources_.emplace_back(8, shape).start(MPI_Issend, pair.peer, kNeverReceived, pair.comm));
            receives_.push_back(
                sinks_.emplace_back(kMiB, shape).start_receive(pair.peer, kNeverSent, pair.comm));
        }
    }

    void expect_end(int error) {
        for (MPI_Request& request : receives_)
            expect_error(MPI_Wait(&request, MPI_STATUS_IGNORE), error, "a receive");
        for (MPI_Request& request : sends_)
            expect_send_error(MPI_Wait(&request, MPI_STATUS_IGNORE), error, "a send");
        for (const Parcel& sink : sinks_) sink.expect(0, 0);
    }

  private:
    std::vector<Parcel> sources_, sinks_;
    std::vector<MPI_Request> sends_, receives_;
};

void expect_new_calls_to_fail(const Pair& pair, int error) {
    int value = 0;
    expect_error(MPI_Ssend(&value, 1, MPI_INT, pair.peer, kNeverReceived, pair.comm), error, "a new send");
    expect_error(MPI_Recv(&value, 1, MPI_INT, pair.peer, kNeverSent, pair.comm, MPI_STATUS_IGNORE), error,
                 "a new receive");
    expect_error(MPI_Probe(pair.peer, kNeverSent, pair.comm, MPI_STATUS_IGNORE), error, "a new probe");
}

const Case revoked("revoke/ends_pending_requests", [] {
    const Pair pair, other;
    MPI_Comm_set_errhandler(pair.comm, MPI_ERRORS_RETURN);
    Unmatched unmatched(pair);
    Parcel spared(kRendezvousSize);
    MPI_Request request = start_delivery(other, spared, Timing::kSentFirst, 1);
    other.meet();
    if (job.leads()) MPIX_Comm_revoke(pair.comm);
    unmatched.expect_end(MPIX_ERR_REVOKED);
    expect_new_calls_to_fail(pair, MPIX_ERR_REVOKED);
    wait(request);
    spared.expect(spared.size(), 1);

    MPI_Comm shrunk = MPI_COMM_NULL;
    MPIX_Comm_shrink(pair.comm, &shrunk);
    Parcel own(kRendezvousSize);
    own.fill(job.rank);
    MPI_Sendrecv_replace(own.address(), own.count(), own.type(), pair.peer, 0, pair.peer, 0, shrunk,
                         MPI_STATUS_IGNORE);
    own.expect(own.size(), job.partner());
    MPI_Comm_free(&shrunk);
});

const Case blocked("revoke/ends_blocking_calls", [] {
    for (const bool sends : {true, false}) {
        const Pair pair;
        MPI_Comm_set_errhandler(pair.comm, MPI_ERRORS_RETURN);
        const Parcel own(kMiB);
        MPI_Barrier(MPI_COMM_WORLD);
        if (job.leads()) {
            sleep_outside_mpi(0.2);
            MPIX_Comm_revoke(pair.comm);
        } else if (sends) {
            expect_send_error(MPI_Send(own.address(), own.count(), own.type(), pair.peer, 0, pair.comm),
                              MPIX_ERR_REVOKED, "MPI_Send");
        } else {
            expect_error(MPI_Recv(own.address(), own.count(), own.type(), MPI_ANY_SOURCE, 0, pair.comm,
                                  MPI_STATUS_IGNORE),
                         MPIX_ERR_REVOKED, "MPI_Recv");
        }
        MPI_Barrier(MPI_COMM_WORLD);
    }
});

// Rank 1 dies once rank 0 has left the barrier. Its host needs a survivor, or MPI_Finalize never returns.
void die_after_meeting(const Pair& pair) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(pair.comm, MPI_ERRORS_RETURN);
    pair.meet();
    if (job.leads()) return give_signal();
    while (!has_signal(job.partner())) poll();
    std::raise(SIGKILL);
}

const Case killed("last/killed_peer_ends_pending_requests", [] {
    const Pair pair;
    if (job.rank > 1) return;
    Unmatched unmatched(pair);
    const Parcel any(8);
    MPI_Request wildcard = any.start_receive(MPI_ANY_SOURCE, kNeverSent, pair.comm);
    die_after_meeting(pair);
    unmatched.expect_end(MPIX_ERR_PROC_FAILED);
    expect_new_calls_to_fail(pair, MPIX_ERR_PROC_FAILED);

    // A wildcard stays posted, since another rank may still match it.
    expect_error(MPI_Wait(&wildcard, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING, "a wildcard");
    MPIX_Comm_failure_ack(pair.comm);
    Parcel own(8);
    own.fill(1);
    own.send(MPI_Send, 0, kNeverSent, pair.comm);
    any.expect(wait(wildcard), {0, kNeverSent, 8, 1});
});

// The receives match, but the data has gone with its sender.
const Case announced("last/killed_peer_had_announced_messages", [] {
    const Pair pair;
    if (job.rank > 1) return;
    const std::array parcels{Parcel(kMiB, Shape::kBytes), Parcel(kMiB, Shape::kVector)};
    for (const Parcel& parcel : parcels) {
        if (!job.leads()) parcel.start(MPI_Isend, pair.peer, kAnnounced, pair.comm);
    }
    die_after_meeting(pair);
    sleep_outside_mpi(0.3);
    for (const Parcel& parcel : parcels) {
        expect_error(MPI_Recv(parcel.address(), parcel.count(), parcel.type(), pair.peer, kAnnounced,
                              pair.comm, MPI_STATUS_IGNORE),
                     MPIX_ERR_PROC_FAILED, "the receive of a dead rank's message");
    }
});

}  // namespace
}  // namespace btl_rdma::test
#endif
