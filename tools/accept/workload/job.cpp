#include "tools/accept/workload/job.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "tools/accept/workload/pattern.hpp"

namespace btl_rdma::workload {
namespace {

constexpr int kFailuresShown = 3;

// Records go to the launcher, so that they do not depend on the fabric under test.
void print_record(const char* event, Json details) {
    std::puts(details.set("event", event).text().c_str());
    std::fflush(stdout);
}

}  // namespace

Job::Job() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    print_record("started", Json::object().set("host", host.data()));
}

bool Job::holds_for_all(bool holds) {
    // Votes cross the fabric too. No change to one byte turns a multiple of this prime into another.
    constexpr std::uint64_t kVote = 1'000'003;
    std::uint64_t votes = holds ? kVote : 0;
    MPI_Allreduce(MPI_IN_PLACE, &votes, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    if (votes % kVote != 0) {
        fail("wrong sum", Json::object());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return votes == kVote * size_;
}

void Job::repeat(double seconds, const std::function<void()>& work) {
    const double end = MPI_Wtime() + seconds;
    do {
        work();
    } while (holds_for_all(!has_failed() && MPI_Wtime() < end));
}

Round Job::round(std::uint64_t number, int distances) const {
    distances = std::min(distances, size_ - 1);
    const int distance = 1 + static_cast<int>(number % distances) * (size_ - 1) / distances;
    return {number, (rank_ + distance) % size_, (rank_ + size_ - distance) % size_};
}

std::uint64_t Job::seed(int source, std::uint64_t round, std::size_t item) const {
    constexpr std::uint64_t kMostItems = 1024;
    return (round * kMostItems + item) * size_ + source;
}

void Job::verify(std::span<const std::byte> payload, std::uint64_t seed, int source, const char* kind) {
    verified_bytes_ += payload.size();
    const std::size_t offset = first_wrong_byte(payload, seed);
    if (offset == payload.size()) return;
    fail("wrong byte", Json::object()
                           .set("kind", kind)
                           .set("source", source)
                           .set("size", payload.size())
                           .set("offset", offset));
}

void Job::fail(const char* event, Json details) {
    if (++failures_ <= kFailuresShown) print_record(event, std::move(details));
}

void Job::finish() {
    Json ports = Json::object();
    for (const auto& [port, bytes] : counters_.bytes_by_port()) ports.set(port, bytes);
    results.set("verified_bytes", verified_bytes_).set("carried_bytes", counters_.bytes());
    print_record("finished", results.set("recoveries", counters_.recoveries()).set("ports", ports));
}

}  // namespace btl_rdma::workload
