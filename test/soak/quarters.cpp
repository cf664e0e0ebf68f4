#include "test/soak/quarters.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "test/mpi/harness.hpp"
#include "test/mpi/holdings.hpp"

namespace btl_rdma::test {
namespace {

// Pools shrink and grow again under a limit, so one sample of pinned bytes strays by a tenth from the mean.
// With fewer rounds, the pools of all ranks may also still be filling in the second quarter.
constexpr std::uint32_t kLeastRounds = 36, kLeastRoundsInFull = 60;
constexpr double kAllowedGrowth = 1.05;
// Other programs share the processors, so only a collapse of the rate can be told from noise.
constexpr double kAllowedSlowdown = 5;

struct Holding {
    const char* name;
    long (*read)();
};
constexpr std::array<Holding, Quarters::kHoldings> kHeld{
    {{"pinned KiB", [] { return static_cast<long>(read_counter("pinned_bytes") / kKiB); }},
     {"VmPin KiB", pinned_kib},
     {"heap KiB", heap_kib},
     {"mappings", count_mappings},
     {"descriptors", count_descriptors}}};

}  // namespace

void Quarters::record(std::uint64_t recoveries, double probe_seconds) {
    Quarter& quarter = quarters_[current_];
    for (std::size_t holding = 0; holding < kHoldings; ++holding)
        quarter.sums[holding] += static_cast<double>(kHeld[holding].read());
    quarter.probe_seconds += probe_seconds;
    quarter.fastest_probe = std::min(quarter.fastest_probe, probe_seconds);
    quarter.recoveries = recoveries - recoveries_before_;
    if (++quarter.rounds < (job.full ? kLeastRoundsInFull : kLeastRounds) || quarter.recoveries < share_)
        return;

    quarter.ring_packets = read_counter("ring_packets_sent");
    quarter.rdma_bytes = read_counter("bytes_put") + read_counter("bytes_got");
    quarter.first_rail_bytes = read_counter("rail0_rdma_bytes");
    recoveries_before_ = recoveries;
    ++current_;
    if (job.rank != 0) return;
    std::printf("# quarter %zu: %" PRIu32 " rounds, %" PRIu64 " recoveries\n", current_, quarter.rounds,
                quarter.recoveries);
    std::fflush(stdout);
}

void Quarters::compare() const {
    for (std::size_t holding = 0; holding < kHoldings; ++holding) compare_holding(holding);
    compare_rates();
    std::fflush(stdout);
}

// In a short run some ranks' pools may yet reach a new high-water mark, whereas a leak shows on all of them.
void Quarters::compare_holding(std::size_t holding) const {
    const char* name = kHeld[holding].name;
    const double second = quarters_[1].mean(holding), last = quarters_[3].mean(holding);
    if (last != 0) {
        std::printf("# rank %d, %-11s by quarter: %8.1f %8.1f %8.1f %8.1f  %+.1f%%\n", job.rank, name,
                    quarters_[0].mean(holding), second, quarters_[2].mean(holding), last,
                    100 * (last / second - 1));
    }
    const bool has_grown = last > kAllowedGrowth * second;
    int grown_ranks = has_grown ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &grown_ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (job.full || grown_ranks == job.size)
        check(!has_grown, "%s grew from %.1f to %.1f", name, second, last);
}

// The fastest probe of the last quarter is one that met no fault.
void Quarters::compare_rates() const {
    const Quarter &third = quarters_[2], &last = quarters_[3];
    const double early = 1e3 * quarters_[1].probe_seconds / quarters_[1].rounds,
                 late = 1e3 * last.fastest_probe;
    std::printf("# rank %d, probe: %.2f ms on average in the second quarter, %.2f ms at best in the last\n",
                job.rank, early, late);
    check(late <= kAllowedSlowdown * early, "the probe slowed from %.2f ms to %.2f ms", early, late);

    const std::uint64_t on_first_rail = last.first_rail_bytes - third.first_rail_bytes;
    check(job.control || (on_first_rail > 0 && on_first_rail < last.rdma_bytes - third.rdma_bytes),
          "a rail carried nothing in the last quarter");
    check(job.control || last.ring_packets > third.ring_packets, "no ring was used in the last quarter");
}

}  // namespace btl_rdma::test
