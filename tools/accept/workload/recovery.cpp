// Connections are broken in mid-stream. Nothing may be lost, and the rails and the rate must come back.
#include <algorithm>
#include <vector>

#include "tools/accept/workload/job.hpp"
#include "tools/accept/workload/queue_pairs.hpp"

namespace btl_rdma::workload {
namespace {

// The plugin probes a lost rail at least every 8 s.
constexpr double kSecondsToComeBack = 20;
// A storm of reconnections would test the subnet administrator and the kernel, and not the plugin.
constexpr int kMostCycles = 10;
constexpr int kRoundsPerSample = 3;

struct Sample {
    double bytes_per_second = 0;
    std::vector<std::string> ports;  // those that carried something, in order
};

class Stream {
  public:
    explicit Stream(Job& job) : job_(job), sizes_(100) {
        for (std::size_t item = 0; item < sizes_.size(); ++item) sizes_[item] = 1 + item * 131 % 900;
        // One is under way when the connection breaks. The other is large enough for all rails.
        sizes_[sizes_.size() / 2 - 1] = 280'000;
        sizes_.back() = kMiB + 8;
    }

    void run_round(const std::function<void()>& while_in_flight = {}) {
        exchange(job_, job_.round(rounds_++, 1), sizes_, while_in_flight);
    }

    Sample sample() {
        const BytesByPort before = job_.counters().bytes_by_port();
        const double start = MPI_Wtime();
        for (int round = 0; round < kRoundsPerSample; ++round) run_round();
        Sample sample;
        for (const std::size_t size : sizes_) sample.bytes_per_second += static_cast<double>(size);
        sample.bytes_per_second *= kRoundsPerSample / (MPI_Wtime() - start);
        // A probe or a stray message does not make a rail.
        for (const auto& [port, bytes] : job_.counters().bytes_by_port())
            if (bytes - before.at(port) >= kMiB / 64) sample.ports.push_back(port);
        return sample;
    }

  private:
    Job& job_;
    std::vector<std::size_t> sizes_;
    std::uint64_t rounds_ = 0;
};

Sample median_sample(Job& job, Stream& stream, double seconds) {
    std::vector<Sample> samples;
    job.repeat(seconds, [&] { samples.push_back(stream.sample()); });
    std::ranges::sort(samples, {}, &Sample::bytes_per_second);
    return samples[(samples.size() - 1) / 2];
}

// The even ranks break their queue pairs, then the odd ones, and then all. Returns this rank's breaks.
int break_connections(Job& job, Stream& stream, double seconds) {
    int breaks = 0, cycles = 0;
    const double end = MPI_Wtime() + seconds;
    do {
        for (const bool is_own_turn : {job.rank() % 2 == 0, job.rank() % 2 == 1, true}) {
            stream.run_round([&] { breaks += is_own_turn && break_queue_pairs() > 0 ? 1 : 0; });
            // This shows that the connections work again, before the next break.
            stream.run_round();
            MPI_Barrier(MPI_COMM_WORLD);
        }
    } while (job.holds_for_all(!job.has_failed() && ++cycles < kMostCycles && MPI_Wtime() < end));
    return breaks;
}

}  // namespace

void test_recovery(Job& job, double seconds) {
    Stream stream(job);
    stream.sample();  // makes the connections
    const Sample before = median_sample(job, stream, seconds / 4);
    const int breaks = break_connections(job, stream, seconds / 2);

    Sample after;
    const auto has_rails = [&] { return std::ranges::includes(after.ports, before.ports); };
    const auto has_rate = [&] { return after.bytes_per_second >= before.bytes_per_second / 2; };
    const double end = MPI_Wtime() + kSecondsToComeBack;
    // A rank keeps its first good sample, since on many hosts some rank is always disturbed.
    do {
        const Sample latest = median_sample(job, stream, std::min(seconds / 4, 1.0));
        if (!has_rails() || !has_rate()) after = latest;
    } while (!job.holds_for_all(has_rails() && has_rate()) &&
             job.holds_for_all(!job.has_failed() && MPI_Wtime() < end));

    for (const std::string& port : before.ports)
        if (std::ranges::count(after.ports, port) == 0)
            job.fail("rail lost", Json::object().set("port", port));
    if (!has_rate())
        job.fail("rate lost",
                 Json::object().set("percent", 100 * after.bytes_per_second / before.bytes_per_second));
    job.results.set("breaks", breaks).set("rate_before", before.bytes_per_second);
    job.results.set("rate_after", after.bytes_per_second);
}

}  // namespace btl_rdma::workload
