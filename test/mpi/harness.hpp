// What an MPI test case needs: registration, checks, checked payloads and the plugin's counters.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace btl_rdma::test {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;
// A size that no sensible eager limit reaches.
constexpr std::size_t kRendezvousSize = 256 * kKiB;

struct Job {
    int rank = 0;
    int size = 1;
    bool full = false;      // take the long form of each case
    bool control = false;   // another transport carries the job: check payloads, but no counters
    bool by_write = false;  // RDMA reads are off, so ob1 writes large messages and pml/rdma copies them
    bool own_pml = false;   // the PML is rdma
    bool next_wire_version = false;  // rank 1 publishes a wire version that is one too high
    bool threads = false;            // the job runs under MPI_THREAD_MULTIPLE
    std::string signals;             // an empty directory that all hosts share

    // Ranks are dealt to the hosts in turn, so a partner is on the other host.
    int partner() const { return rank ^ 1; }
    bool leads() const { return rank % 2 == 0; }
};
extern Job job;

// Defining a Case registers it. Every rank runs the body. A case named "first/..." must open its job,
// and one named "last/..." is followed by MPI_Finalize with no message in between.
struct Case {
    Case(const char* name, void (*body)(), int min_ranks = 2);
    const char* name;
    void (*body)();
    int min_ranks;
};

// Fails the running case, which goes on so that the other ranks are not left waiting.
[[gnu::format(printf, 2, 3)]] void check(bool holds, const char* format, ...);
// Ends the job if a system call that the case depends on has failed.
void require(bool holds, const char* what);
void sleep_outside_mpi(double seconds);

// Signals bypass MPI, so that a rank can stay outside it until another has got somewhere, however long that
// takes. Each rank may signal once in a case.
void give_signal();
bool has_signal(int rank);
void await_signal_outside_mpi(int rank);

// Payloads. The bytes depend on the seed and on their position.
void fill(std::byte* data, std::size_t size, std::uint64_t seed);
void verify(const std::byte* data, std::size_t size, std::uint64_t seed);
void send(const std::byte* data, std::size_t size, int peer);
void receive(std::byte* data, std::size_t size, int peer);

// A buffer at a chosen misalignment, between guard bytes, for one message with a known payload.
class Message {
  public:
    Message(std::size_t size, std::uint64_t seed, std::size_t misalignment = 0);

    void send(int peer);
    MPI_Request start_send(int peer);
    MPI_Request start_synchronous_send(int peer);
    void receive(int peer);
    MPI_Request start_receive(int peer);
    // Waits for start_receive's request, then checks length, payload and guards.
    void finish_receive(MPI_Request& request);

  private:
    std::byte* data() { return storage_.data() + offset_; }
    int count() const { return static_cast<int>(size_); }
    void verify_received(const MPI_Status& status);

    std::size_t size_;
    std::uint64_t seed_;
    std::size_t offset_;
    std::vector<std::byte> storage_;
};

// Messages in flight together.
class Batch {
  public:
    void send(Message message, int peer);
    void receive(Message message, int peer);
    void finish_oldest_receive();
    void finish();

  private:
    std::vector<Message> sent_, received_;
    std::vector<MPI_Request> sends_, receives_;
    std::size_t verified_ = 0;
};

// Sends a message to the peer and receives one from it, both at once.
void exchange(int peer, std::size_t size, std::uint64_t seed);
void ping_pong(int rounds, std::size_t size = 8);

// These go inside MPI_Init and MPI_Finalize.
void start_tool_interface();
void stop_tool_interface();

// The growth of the plugin's MPI_T variable btl_rdma_NAME since construction.
class Counter {
  public:
    explicit Counter(const char* name);
    std::uint64_t growth() const;
    std::uint64_t growth_of_all_ranks() const;  // collective
    void expect_at_least(std::uint64_t least) const;
    void expect_exactly(std::uint64_t expected) const;

  private:
    const char* name_;
    std::uint64_t start_;
};
std::uint64_t read_counter(const char* name);

// Checks that contiguous data moved in the way that the job is set up for.
class RdmaMeter {
  public:
    void expect(std::uint64_t bytes_sent, std::uint64_t bytes_received) const;

  private:
    Counter got_{"bytes_got"};
    Counter put_{"bytes_put"};
    Counter sent_{"bytes_sent"};
};

// The values of the plugin's parameters whose names end in _limit, _size or _length.
std::vector<std::size_t> size_parameters();
std::size_t size_parameter(const char* name);

}  // namespace btl_rdma::test
