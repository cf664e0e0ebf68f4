// Latency, bandwidth and message rate between ranks 0 and 1, 2 and 3, and so on, all pairs at once.
#include <algorithm>
#include <vector>

#include "tools/accept/workload/job.hpp"
#include "tools/accept/workload/pattern.hpp"

namespace btl_rdma::workload {
namespace {

// A batch of messages between partners. Filling and checking them is not timed.
class Batch {
  public:
    Batch(Job& job, int size, int count)
        : job_(job), size_(size), requests_(count), data_(static_cast<std::size_t>(size) * count) {}

    // The leader's messages come back to it.
    double seconds_for_round_trips() {
        std::vector<std::byte> echoes(leads() ? data_.size() : 0);
        const double start = prepare();
        for (std::size_t at = 0; at < data_.size(); at += size_) {
            if (leads()) MPI_Send(&data_[at], size_, MPI_BYTE, partner(), 0, MPI_COMM_WORLD);
            MPI_Recv(leads() ? &echoes[at] : &data_[at], size_, MPI_BYTE, partner(), 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            if (!leads()) MPI_Send(&data_[at], size_, MPI_BYTE, partner(), 0, MPI_COMM_WORLD);
        }
        const double seconds = MPI_Wtime() - start;
        verify(leads() ? echoes : data_);
        return seconds;
    }

    double seconds_for_a_stream() {
        const double start = prepare();
        for (std::size_t item = 0; item < requests_.size(); ++item) {
            std::byte* data = &data_[item * size_];
            leads() ? MPI_Isend(data, size_, MPI_BYTE, partner(), 0, MPI_COMM_WORLD, &requests_[item])
                    : MPI_Irecv(data, size_, MPI_BYTE, partner(), 0, MPI_COMM_WORLD, &requests_[item]);
        }
        MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
        meet();
        const double seconds = MPI_Wtime() - start;
        if (!leads()) verify(data_);
        return seconds;
    }

  private:
    [[nodiscard]] bool leads() const { return job_.rank() % 2 == 0; }
    [[nodiscard]] int partner() const { return job_.rank() ^ 1; }
    [[nodiscard]] std::uint64_t seed(std::size_t item) const {
        return job_.seed(job_.rank() & ~1, turn_, item);
    }

    void meet() const {
        MPI_Sendrecv(nullptr, 0, MPI_BYTE, partner(), 1, nullptr, 0, MPI_BYTE, partner(), 1, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }

    // Returns the time at which both ranks are ready.
    double prepare() {
        ++turn_;
        for (std::size_t item = 0; leads() && item < requests_.size(); ++item)
            fill(std::span(data_).subspan(item * size_, size_), seed(item));
        meet();
        return MPI_Wtime();
    }

    void verify(std::span<const std::byte> data) {
        for (std::size_t item = 0; item < requests_.size(); ++item)
            job_.verify(data.subspan(item * size_, size_), seed(item), partner(), "a message");
    }

    Job& job_;
    int size_;
    std::uint64_t turn_ = 0;
    std::vector<MPI_Request> requests_;
    std::vector<std::byte> data_;
};

}  // namespace

void measure_speed(Job& job, double seconds) {
    const bool has_partner = (job.rank() ^ 1) < job.size();
    const auto median_seconds_each = [&](int size, int count, double (Batch::*measure)()) {
        Batch batch(job, size, count);
        const auto take = [&] { return has_partner ? (batch.*measure)() / count : 0; };
        take();  // connects, and registers the buffers
        std::vector<double> times;
        job.repeat(seconds / 3, [&] { times.push_back(take()); });
        std::ranges::sort(times);
        return times[times.size() / 2];
    };
    const double round_trip = median_seconds_each(8, 100, &Batch::seconds_for_round_trips);
    const double small = median_seconds_each(8, 512, &Batch::seconds_for_a_stream);
    // These 4 MiB fit a locked-memory limit of 8 MiB.
    const double large = median_seconds_each(kMiB, 4, &Batch::seconds_for_a_stream);
    if (!has_partner || job.rank() % 2 != 0) return;
    job.results.set("microseconds", 1e6 * round_trip / 2).set("messages_per_second", 1 / small);
    job.results.set("megabytes_per_second", 1e-6 * kMiB / large);
}

}  // namespace btl_rdma::workload
