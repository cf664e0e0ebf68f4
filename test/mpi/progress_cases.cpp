// What must happen while a rank is outside MPI. These fail by reaching their time limit.
#include "test/mpi/harness.hpp"

namespace btl_rdma::test {
namespace {

void stream(int messages) {
    for (int number = 0; number < messages; ++number) {
        Message message(8, number);
        job.leads() ? message.send(job.partner()) : message.receive(job.partner());
    }
}

const Case sleeping_sender("progress/500_sends_arrive_while_sender_sleeps", [] {
    ping_pong(1);
    // The receiver starts late, so that the sender runs out of credits.
    if (!job.leads()) sleep_outside_mpi(0.2);
    stream(500);
    job.leads() ? await_signal_outside_mpi(job.partner()) : give_signal();
});

const Case sleeping_receiver("progress/64_sends_return_while_receiver_sleeps", [] {
    ping_pong(200);
    if (!job.leads()) await_signal_outside_mpi(job.partner());
    stream(64);
    if (job.leads()) give_signal();
});

}  // namespace
}  // namespace btl_rdma::test
