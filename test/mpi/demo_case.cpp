// The table that ./demo shows: latency and bandwidth between two ranks, with every payload checked.
#include <algorithm>
#include <cstdio>

#include "test/mpi/harness.hpp"

namespace btl_rdma::test {
namespace {

// Buffers for a window of messages. Filling and checking them is not timed.
class Window {
  public:
    Window(std::size_t size, std::size_t count) : size_(size), requests_(count), data_(size * count) {}

    double seconds_one_way(std::uint64_t seed) {
        prepare(seed);
        const double start = MPI_Wtime();
        for (std::size_t at = 0; at < requests_.size(); ++at) {
            if (job.leads()) send(slot(at), size_, job.partner());
            receive(job.leads() ? echo(at) : slot(at), size_, job.partner());
            if (!job.leads()) send(slot(at), size_, job.partner());
        }
        const double taken = MPI_Wtime() - start;
        verify(job.leads() ? echo(0) : slot(0), data_.size(), seed);
        return taken / 2 / static_cast<double>(requests_.size());
    }

    double bytes_per_second(std::uint64_t seed) {
        prepare(seed);
        const double start = MPI_Wtime();
        const int count = static_cast<int>(size_);
        for (std::size_t at = 0; at < requests_.size(); ++at) {
            job.leads()
                ? MPI_Isend(slot(at), count, MPI_BYTE, job.partner(), 0, MPI_COMM_WORLD, &requests_[at])
                : MPI_Irecv(slot(at), count, MPI_BYTE, job.partner(), 0, MPI_COMM_WORLD, &requests_[at]);
        }
        MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
        job.leads() ? receive(nullptr, 0, job.partner()) : send(nullptr, 0, job.partner());
        const double taken = MPI_Wtime() - start;
        verify(slot(0), data_.size(), seed);
        return static_cast<double>(data_.size()) / taken;
    }

  private:
    std::byte* slot(std::size_t at) { return &data_[at * size_]; }
    std::byte* echo(std::size_t at) { return &echoes_[at * size_]; }

    void prepare(std::uint64_t seed) {
        if (job.leads()) fill(slot(0), data_.size(), seed);
        MPI_Barrier(MPI_COMM_WORLD);
    }

    std::size_t size_;
    std::vector<MPI_Request> requests_;
    std::vector<std::byte> data_;
    std::vector<std::byte> echoes_ = data_;
};

template <typename Measure>
double median_of_five(Measure measure) {
    static std::uint64_t seed = 0;
    std::vector<double> values(5);
    for (double& value : values) value = measure(++seed);
    std::sort(values.begin(), values.end());
    return values[2];
}

const Case table("script/speed_table", [] {
    if (job.rank == 0) std::printf("| %9s %14s %16s\n", "bytes", "latency (us)", "bandwidth (MB/s)");
    for (const std::size_t size : {std::size_t{8}, kKiB, 64 * kKiB, kMiB}) {
        Window few(size, std::clamp<std::size_t>(kMiB / size, 2, 64));
        Window many(size, std::min<std::size_t>(4 * kMiB / size, 512));
        const double latency = median_of_five([&](std::uint64_t seed) { return few.seconds_one_way(seed); });
        const double rate = median_of_five([&](std::uint64_t seed) { return many.bytes_per_second(seed); });
        if (job.rank == 0) std::printf("| %9zu %14.1f %16.2f\n", size, latency * 1e6, rate / 1e6);
        std::fflush(stdout);
    }
});

}  // namespace
}  // namespace btl_rdma::test
