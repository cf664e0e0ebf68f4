// What the tests share: the ranks' turns, checked payloads, and the records that btl-rdma-accept reads.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "btl_rdma/base/json.hpp"
#include "tools/accept/workload/counters.hpp"

namespace btl_rdma::workload {

inline constexpr std::size_t kMiB = 1 << 20;

// In a round, each rank gives to the one that is some places ahead of it, and takes from the one as far
// behind.
struct Round {
    std::uint64_t number;
    int ahead;
    int behind;
};

class Job {
  public:
    Job();

    [[nodiscard]] int rank() const { return rank_; }
    [[nodiscard]] int size() const { return size_; }
    [[nodiscard]] const Counters& counters() const { return counters_; }
    [[nodiscard]] bool has_failed() const { return failures_ != 0; }

    // Collective.
    bool holds_for_all(bool holds);
    // Collective. Repeats the work, at least once, until the time is up or a rank has failed.
    void repeat(double seconds, const std::function<void()>& work);
    // Successive rounds go through up to `distances` pairs of neighbours, near ones and far ones.
    [[nodiscard]] Round round(std::uint64_t number, int distances) const;

    // No two payloads of a job have the same seed.
    [[nodiscard]] std::uint64_t seed(int source, std::uint64_t round, std::size_t item) const;
    // `kind` says in a few words what the payload is, such as "a put".
    void verify(std::span<const std::byte> payload, std::uint64_t seed, int source, const char* kind);
    void fail(const char* event, Json details);

    // Members of the last record.
    Json results = Json::object();
    // Prints the last record.
    void finish();

  private:
    int rank_ = 0;
    int size_ = 0;
    int failures_ = 0;
    std::uint64_t verified_bytes_ = 0;
    Counters counters_;
};

// Each test is collective, and takes about that long, or else as long as its least amount of work takes.
void test_messages(Job& job, double seconds);
void test_windows(Job& job, double seconds);
void test_recovery(Job& job, double seconds);
void measure_speed(Job& job, double seconds);

// Sends messages of these sizes ahead and receives as many from behind, all at once, and checks them.
void exchange(Job& job, const Round& round, std::span<const std::size_t> sizes,
              const std::function<void()>& while_in_flight = {});

}  // namespace btl_rdma::workload
