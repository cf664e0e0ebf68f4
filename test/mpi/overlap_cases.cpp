// Under pml/rdma, a message moves while both of its ranks are outside MPI.
#include <chrono>

#include "test/mpi/pair.hpp"

namespace btl_rdma::test {
namespace {

constexpr std::chrono::seconds kPatience{60};
// For the receiver's answer to reach the sender, once the last byte has landed.
constexpr double kSecondsToSettle = 1;

// The receiver looks at its buffer, so that the sleep is only as long as the fabric needs.
void sleep_until_it_has_landed(const Parcel& parcel) {
    if (job.leads()) {
        await_signal_outside_mpi(job.partner());
    } else {
        const auto end = std::chrono::steady_clock::now() + kPatience;
        do {
            sleep_outside_mpi(0.5);
        } while (!parcel.holds(parcel.size(), 1) && std::chrono::steady_clock::now() < end);
        give_signal();
    }
    sleep_outside_mpi(kSecondsToSettle);
}

// Whichever rank comes first has left MPI by the time the other posts its side.
MPI_Request post(Parcel& parcel, Timing timing, Parcel::StartSend call) {
    if (!job.leads()) {
        if (timing == Timing::kSentFirst) await_signal_outside_mpi(job.partner());
        MPI_Request request = parcel.start_receive(job.partner(), 0, MPI_COMM_WORLD);
        if (timing == Timing::kPostedFirst) send(nullptr, 0, job.partner());
        return request;
    }
    parcel.fill(1);
    if (timing == Timing::kPostedFirst) {
        receive(nullptr, 0, job.partner());
        sleep_outside_mpi(0.2);
    }
    MPI_Request request = parcel.start(call, job.partner(), 0, MPI_COMM_WORLD);
    if (timing == Timing::kSentFirst) give_signal();
    return request;
}

void expect_overlap(const Parcel& parcel, MPI_Request request) {
    const std::size_t size = parcel.size();
    sleep_until_it_has_landed(parcel);
    // MPI_Test itself could move a small message.
    parcel.expect(size, 1);
    int is_done = 0;
    MPI_Status status;
    MPI_Test(&request, &is_done, &status);
    check(is_done != 0, "the first MPI_Test found the request incomplete");
    if (is_done == 0) status = wait(request);
    if (!job.leads()) expect_status(status, {job.partner(), 0, size, 1});
}

void overlap(std::size_t size, Shape shape, Timing timing, Parcel::StartSend call = MPI_Isend) {
    Parcel parcel(size, shape);
    expect_overlap(parcel, post(parcel, timing, call));
}

// The receiver has never named its sender.
const Case stranger("first/overlap_from_any_source", [] {
    Parcel parcel(4 * kMiB);
    if (!job.leads()) return expect_overlap(parcel, parcel.start_receive(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD));
    parcel.fill(1);
    sleep_outside_mpi(0.5);
    expect_overlap(parcel, parcel.start(MPI_Isend, job.partner(), 0, MPI_COMM_WORLD));
});

// The ranks have no connection yet.
const Case first("first/overlap_of_64_mib_sent_first",
                 [] { overlap(64 * kMiB, Shape::kBytes, Timing::kSentFirst); });
const Case posted("overlap/64_mib_posted_first",
                  [] { overlap(64 * kMiB, Shape::kBytes, Timing::kPostedFirst); });
const Case vector_sent("overlap/vector_sent_first",
                       [] { overlap(4 * kMiB, Shape::kVector, Timing::kSentFirst); });
const Case vector_posted("overlap/vector_posted_first",
                         [] { overlap(4 * kMiB, Shape::kVector, Timing::kPostedFirst); });

// A busy peer's messages come through a ring, which raises no event.
const Case after_ring("overlap/after_small_messages", [] {
    ping_pong(400);
    overlap(kMiB, Shape::kBytes, Timing::kPostedFirst, MPI_Issend);
});

}  // namespace
}  // namespace btl_rdma::test
