// Once warm, the data path allocates nothing, and takes locks only under MPI_THREAD_MULTIPLE.
// Rank 0 is the sender or the origin, and rank 1 the receiver or the target.
#include <cinttypes>

#include "test/mpi/plugin_calls.hpp"
#include "test/mpi/window.hpp"

namespace btl_rdma::test {
namespace {

enum class Pause { kNone, kIdle };

constexpr int kWarmUps = 10, kRepeats = 5;
constexpr std::size_t kWarmUpScale = 2;
// The service thread ticks once in a second at first, and probes a connection that has been silent for three.
constexpr double kIdleSeconds = 4.5;
constexpr std::size_t kLargeSize = 4 * kMiB;
constexpr std::array<std::size_t, 5> kSmallSizes{0, 4, 8, 100, 2000};

// Whether a small message comes before its receive is chance, and the partner's next collective may come
// while this rank still counts. So the warm-up has some of each size wait unexpected.
void hold_small_messages() {
    constexpr int kOfEachSize = 2, kLastTag = 1;
    std::array<std::byte, kSmallSizes.back()> buffer{};
    const auto for_each_message = [&](auto transfer) {
        for (const std::size_t size : kSmallSizes) {
            for (int copy = 0; copy < kOfEachSize; ++copy) transfer(buffer.data(), size, job.partner());
        }
    };
    for_each_message(send);
    MPI_Sendrecv_replace(nullptr, 0, MPI_BYTE, job.partner(), kLastTag, job.partner(), kLastTag,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for_each_message(receive);
}

// Pools grow to the most that has been in flight, which depends on timing. So `work` takes a scale for that,
// and the warm-up goes deeper than what is counted. `evidence` names a counter that shows the intended path.
template <class Work>
void expect_no_calls(Pause pause, const char* evidence, const Work& work) {
    hold_small_messages();
    for (int repeat = 0; repeat < kWarmUps; ++repeat) work(kWarmUpScale);
    MPI_Barrier(MPI_COMM_WORLD);
    if (pause == Pause::kIdle) sleep_outside_mpi(kIdleSeconds);
    const Counter counter(evidence);
    start_counting();
    for (int repeat = 0; repeat < kRepeats; ++repeat) work(1);
    const auto [allocations, locks] = stop_counting();
    check(counter.growth_of_all_ranks() > 0, "btl_rdma_%s did not grow", evidence);
    check(allocations.count == 0, "%" PRIu64 " allocations, at%s", allocations.count,
          allocations.list_sites().c_str());
    check(job.threads || locks.count == 0, "%" PRIu64 " locks, at%s", locks.count,
          locks.list_sites().c_str());
}

// Rank 1 waits in MPI, so that its own thread does the target's work.
void end_turn() {
    job.leads() ? send(nullptr, 0, job.partner()) : receive(nullptr, 0, job.partner());
    job.leads() ? receive(nullptr, 0, job.partner()) : send(nullptr, 0, job.partner());
}

void messages(Pause pause, const char* evidence, std::size_t size, std::size_t in_flight) {
    std::vector<std::byte> buffer(kWarmUpScale * in_flight * size);
    std::vector<MPI_Request> requests;
    std::uint64_t seed = 0;
    expect_no_calls(pause, evidence, [&](std::size_t scale) {
        requests.resize(scale * in_flight);
        const int count = static_cast<int>(size);
        ++seed;
        if (job.leads()) fill(buffer.data(), requests.size() * size, seed);
        // In the warm-up a late receiver lets the sender use up its credits, however fast either is.
        if (!job.leads() && scale > 1) sleep_outside_mpi(0.02);
        for (std::size_t index = 0; index < requests.size(); ++index) {
            std::byte* data = buffer.data() + index * size;
            job.leads()
                ? MPI_Isend(data, count, MPI_BYTE, job.partner(), 0, MPI_COMM_WORLD, &requests[index])
                : MPI_Irecv(data, count, MPI_BYTE, job.partner(), 0, MPI_COMM_WORLD, &requests[index]);
            // Nor may a full send queue stop it short, so half of the rounds poll for a tag that nobody
            // sends. The others keep all their descriptors out at once.
            int found = 0;
            if (scale > 1 && seed % 2 == 0)
                MPI_Iprobe(job.partner(), 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        }
        MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
        verify(buffer.data(), requests.size() * size, seed);
        end_turn();
    });
}

void small(Pause pause) {
    expect_no_calls(pause, "ring_packets_sent", [](std::size_t /*scale*/) {
        for (const std::size_t size : kSmallSizes) ping_pong(10, size);
    });
}
void eager(Pause pause) { messages(pause, "bytes_sent", 16'000, 4); }
void flood(Pause pause) { messages(pause, "credit_stalls", 1000, 1000); }
void rendezvous(Pause pause) { messages(pause, "bytes_got", 160 * kKiB, 2); }
void large_rendezvous(Pause pause) { messages(pause, "bytes_got", kLargeSize, 1); }

// Wildcards, synchronous and persistent sends, and a matched probe of a message that was unexpected.
void every_call(Pause pause) {
    constexpr int kSize = 100;
    std::array<std::byte, kSize> out{}, in{};
    std::array<MPI_Request, 2> persistent{};
    MPI_Recv_init(in.data(), kSize, MPI_BYTE, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, persistent.data());
    MPI_Ssend_init(out.data(), kSize, MPI_BYTE, job.partner(), 1, MPI_COMM_WORLD, &persistent[1]);
    std::uint64_t seed = 0;
    expect_no_calls(pause, "messages_sent", [&](std::size_t /*scale*/) {
        fill(out.data(), kSize, ++seed);
        MPI_Startall(persistent.size(), persistent.data());
        MPI_Waitall(persistent.size(), persistent.data(), MPI_STATUSES_IGNORE);
        verify(in.data(), kSize, seed);

        fill(out.data(), kSize, ++seed);
        MPI_Send(out.data(), kSize, MPI_BYTE, job.partner(), 2, MPI_COMM_WORLD);
        MPI_Message message;
        MPI_Mprobe(job.partner(), MPI_ANY_TAG, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(in.data(), kSize, MPI_BYTE, &message, MPI_STATUS_IGNORE);
        verify(in.data(), kSize, seed);
        end_turn();
    });
    for (MPI_Request& request : persistent) MPI_Request_free(&request);
}

constexpr std::array<std::size_t, 3> kTransferSizes{8, 64 * kKiB, kLargeSize};

void puts(Pause pause) {
    const Window window(Flavour::kAllocated, kLargeSize);
    std::vector<std::byte> source(kLargeSize);
    const SharedEpoch epoch(window);
    std::uint64_t seed = 0;
    expect_no_calls(pause, "bytes_put", [&](std::size_t scale) {
        for (const std::size_t size : kTransferSizes) {
            ++seed;
            if (job.leads()) {
                fill(source.data(), size, seed);
                for (std::size_t put = 0; put < scale; ++put)
                    window.put(source.data(), size, job.partner(), 0);
                MPI_Win_flush(job.partner(), window);
            }
            end_turn();
            if (!job.leads()) verify(window.data(), size, seed);
            end_turn();
        }
    });
}

void gets(Pause pause) {
    const Window window(Flavour::kAllocated, kLargeSize);
    std::vector<std::byte> sink(kWarmUpScale * kLargeSize);
    const SharedEpoch epoch(window);
    std::uint64_t seed = 0;
    expect_no_calls(pause, "bytes_got", [&](std::size_t scale) {
        for (const std::size_t size : kTransferSizes) {
            ++seed;
            if (!job.leads()) fill(window.data(), size, seed);
            end_turn();
            if (job.leads()) {
                for (std::size_t get = 0; get < scale; ++get)
                    window.get(sink.data() + get * kLargeSize, size, job.partner(), 0);
                MPI_Win_flush(job.partner(), window);
                verify(sink.data(), size, seed);
            }
            end_turn();
        }
    });
}

// osc/rdma does not wait for the release of its lock. With a flush between two atomics, the second only
// sometimes finds that release still in flight; without one, it always does.
void overlap_atomics(const Window& window) {
    const std::int64_t zero = 0;
    std::array<std::int64_t, 4> results{};
    for (std::int64_t& result : results)
        MPI_Fetch_and_op(&zero, &result, MPI_INT64_T, job.partner(), 0, MPI_SUM, window);
    MPI_Win_flush(job.partner(), window);
}

// The job's parameters decide whether these are the device's or emulated.
void atomics(Pause pause) {
    const Window window(Flavour::kAllocated, sizeof(std::int64_t), Hint::kSingleIntrinsic);
    const SharedEpoch epoch(window);
    std::int64_t total = 0;
    expect_no_calls(pause, "atomic_operations", [&](std::size_t scale) {
        if (job.leads() && scale > 1) overlap_atomics(window);
        for (int step = 0; job.leads() && step < 10; ++step, total += 2) {
            const auto added = window.fetch_and_op<std::int64_t>(1, MPI_SUM, job.partner(), 0);
            const auto swapped = window.compare_and_swap(total + 1, total + 2, job.partner(), 0);
            check(added == total && swapped == total + 1, "an atomic fetched a wrong value near %" PRId64,
                  total);
        }
        end_turn();
    });
}

template <void (*Traffic)(Pause)>
struct WarmAndIdle {
    WarmAndIdle(const char* warm_name, const char* idle_name)
        : warm(warm_name, [] { Traffic(Pause::kNone); }), idle(idle_name, [] { Traffic(Pause::kIdle); }) {}
    Case warm, idle;
};

const WarmAndIdle<small> small_cases("warm/small", "idle/small");
const WarmAndIdle<eager> eager_cases("warm/eager", "idle/eager");
const WarmAndIdle<flood> flood_cases("warm/flood", "idle/flood");
const WarmAndIdle<rendezvous> rendezvous_cases("warm/rendezvous", "idle/rendezvous");
const WarmAndIdle<large_rendezvous> large_cases("warm/large_rendezvous", "idle/large_rendezvous");
const Case call_case("warm/every_call", [] { every_call(Pause::kNone); });
const WarmAndIdle<puts> put_cases("warm/puts", "idle/puts");
const WarmAndIdle<gets> get_cases("warm/gets", "idle/gets");
const WarmAndIdle<atomics> atomic_cases("warm/atomics", "idle/atomics");

// A first connection and a first registration must be seen, or the zeros above mean nothing.
const Case cold("first/cold_start_is_counted", [] {
    start_counting();
    exchange(job.partner(), kLargeSize, 0);
    const auto [allocations, locks] = stop_counting();
    check(allocations.count > 0, "no allocation was counted");
    check(locks.count > 0, "no lock was counted");
});

}  // namespace
}  // namespace btl_rdma::test
