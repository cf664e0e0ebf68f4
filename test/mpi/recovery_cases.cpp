// A queue pair forced into the error state in mid-stream loses and repeats nothing.
#include <utility>

#include "test/mpi/harness.hpp"
#include "test/mpi/queue_pairs.hpp"

namespace btl_rdma::test {
namespace {

enum class End { kSender, kReceiver, kBoth };

struct Stream {
    std::uint64_t window;  // messages in flight in each round
    std::size_t smallest, spread;
};
constexpr Stream kEager{300, 1, 900};
constexpr Stream kRendezvous{6, kRendezvousSize, 4 * kKiB};

// The receiver's answer ends the round, so the connection works again before the next break.
void run_round(const Stream& stream, std::uint64_t round, bool breaks) {
    Batch batch;
    for (std::uint64_t at = 0; at < stream.window; ++at) {
        const std::uint64_t number = round * stream.window + at;
        Message message(stream.smallest + number * 131 % stream.spread, number);
        job.leads() ? batch.send(std::move(message), job.partner())
                    : batch.receive(std::move(message), job.partner());
        if (breaks && job.leads() && at == stream.window / 2) {
            // On every other break the sender lets the peer get under way first.
            if (round % 4 == 3) sleep_outside_mpi(0.01);
            break_queue_pairs();
        }
    }
    if (breaks && !job.leads()) {
        batch.finish_oldest_receive();
        break_queue_pairs();
    }
    batch.finish();
}

void survive(const Stream& stream, End end) {
    const std::uint64_t breaks = job.full ? 20 : 2, rounds = 2 * breaks + 1;
    const bool this_end = end == End::kBoth || (end == End::kSender) == job.leads();
    const Counter recoveries("recoveries"), received("messages_received");
    for (std::uint64_t round = 0; round < rounds; ++round) {
        Message go(8, round);
        job.leads() ? go.receive(job.partner()) : go.send(job.partner());
        run_round(stream, round, this_end && round % 2 == 1);
    }
    // ob1 would hide a repeated message, so count what the plugin handed to it.
    if (&stream == &kEager && !job.leads() && job.size == 2) received.expect_exactly(rounds * stream.window);
    Message done(8, rounds);
    job.leads() ? done.receive(job.partner()) : done.send(job.partner());
    // With both ends breaking, one may find its queue pair gone already, so count over both.
    check(recoveries.growth_of_all_ranks() >= breaks || job.control, "fewer recoveries than breaks");
}

const Case eager_sender("recovery/eager_at_sender", [] { survive(kEager, End::kSender); });
const Case eager_receiver("recovery/eager_at_receiver", [] { survive(kEager, End::kReceiver); });
const Case eager_both("recovery/eager_at_both", [] { survive(kEager, End::kBoth); });
const Case large_sender("recovery/rendezvous_at_sender", [] { survive(kRendezvous, End::kSender); });
const Case large_receiver("recovery/rendezvous_at_receiver", [] { survive(kRendezvous, End::kReceiver); });
const Case large_both("recovery/rendezvous_at_both", [] { survive(kRendezvous, End::kBoth); });

}  // namespace
}  // namespace btl_rdma::test
