// Under pml/rdma, a flood to a rank that is in MPI but does not receive it stays at its sender.
// Rank 0 is the receiver. Of the others, rank 2 shares its host.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "test/mpi/holdings.hpp"
#include "test/mpi/parcel.hpp"

namespace btl_rdma::test {
namespace {

enum Tag { kFlood, kLater, kAfterwards };
enum class Call { kSend, kIsend };

constexpr int kNeighbour = 2, kBystander = 3;
constexpr double kSecondsOfCalm = 1;

std::size_t budget_of_job() {
    const char* bytes = std::getenv("OMPI_MCA_pml_rdma_unexpected_limit");
    const std::size_t budget = bytes != nullptr ? std::strtoul(bytes, nullptr, 10) : 128 * kMiB;
    require(budget >= kMiB, "reading the budget as a plain number of bytes");
    return budget;
}

// Eight times the budget, in eager messages. Each is a different window on one buffer.
class Flood {
  public:
    explicit Flood(int sender)
        : sender(sender),
          size(sender == kNeighbour ? 4000 : 12'000),
          count(8 * budget / size),
          bytes_(size + 8 * count) {
        fill(bytes_.data(), bytes_.size(), 1);
    }
    const std::byte* message(std::size_t number) const { return &bytes_[8 * number]; }

    const std::size_t budget = budget_of_job();
    const int sender, size;
    const std::size_t count;

  private:
    std::vector<std::byte> bytes_;
};

void send_later_message() {
    Parcel later(kRendezvousSize);
    later.fill(2);
    later.send(MPI_Send, 0, kLater, MPI_COMM_WORLD);
}

void send_flood(const Flood& flood, Call call) {
    std::vector<MPI_Request> requests(flood.count, MPI_REQUEST_NULL);
    for (std::size_t number = 0; number < flood.count; ++number) {
        const std::byte* data = flood.message(number);
        call == Call::kSend
            ? MPI_Send(data, flood.size, MPI_BYTE, 0, kFlood, MPI_COMM_WORLD)
            : MPI_Isend(data, flood.size, MPI_BYTE, 0, kFlood, MPI_COMM_WORLD, &requests[number]);
    }
    if (call == Call::kIsend) send_later_message();
    for (MPI_Request& request : requests) wait(request);
}

// A blocked sender cannot say so. The flood has stalled once the receiver has taken some and stopped growing.
void poll_until_stalled(long at_least_kib) {
    long most = 0;
    for (double since = MPI_Wtime(); most < at_least_kib || MPI_Wtime() < since + kSecondsOfCalm;) {
        for (int count = 0; count < 100; ++count) poll();
        if (const long now = resident_kib(); now > most) {
            most = now;
            since = MPI_Wtime();
        }
    }
}

void withstand(const Flood& flood, Call call, long resident_before) {
    const long budget_kib = static_cast<long>(flood.budget / kKiB);
    const int later_sender = call == Call::kIsend ? flood.sender : kBystander;
    const Parcel later(kRendezvousSize);
    MPI_Request request = later.start_receive(later_sender, kLater, MPI_COMM_WORLD);
    if (call == Call::kSend) poll_until_stalled(resident_before + budget_kib / 2);
    give_signal();
    later.expect(wait(request), {later_sender, kLater, later.size(), 2});

    const long growth = resident_kib() - resident_before;
    std::printf("# the receiver grew by %ld KiB, with a budget of %ld\n", growth, budget_kib);
    // Besides the budget there are the transport's buffers, and an envelope for each message held back.
    check(growth >= budget_kib / 2 && growth <= budget_kib * 3 / 2 + 24 * 1024L,
          "that is not near the budget");
}

// Many at a time, since each message that was held back costs a round trip.
void drain(const Flood& flood) {
    constexpr std::size_t kWindow = 500;
    std::vector<std::byte> data(kWindow * flood.size);
    std::vector<MPI_Request> requests(kWindow);
    for (std::size_t first = 0; first < flood.count; first += kWindow) {
        const std::size_t count = std::min(kWindow, flood.count - first);
        for (std::size_t at = 0; at < count; ++at)
            MPI_Irecv(&data[at * flood.size], flood.size, MPI_BYTE, flood.sender, kFlood, MPI_COMM_WORLD,
                      &requests[at]);
        for (std::size_t at = 0; at < count; ++at) {
            wait(requests[at]);
            check(std::memcmp(&data[at * flood.size], flood.message(first + at), flood.size) == 0,
                  "message %zu is wrong", first + at);
        }
    }
}

// With the budget free again, a send returns before its receive is posted.
void send_eagerly_again(const Flood& flood) {
    Parcel parcel(flood.size);
    MPI_Barrier(MPI_COMM_WORLD);
    if (job.rank == flood.sender) {
        parcel.fill(3);
        parcel.send(MPI_Send, 0, kAfterwards, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (job.rank != 0) return;
    parcel.expect(parcel.receive(flood.sender, kAfterwards, MPI_COMM_WORLD),
                  {flood.sender, kAfterwards, parcel.size(), 3});
}

void run(int sender, Call call) {
    const Flood flood(sender);
    ping_pong(1);
    const long resident_before = resident_kib();
    MPI_Barrier(MPI_COMM_WORLD);
    if (job.rank == 0) {
        withstand(flood, call, resident_before);
        drain(flood);
    } else if (job.rank == sender) {
        send_flood(flood, call);
        give_signal();
    } else {
        await_signal_outside_mpi(0);
        if (job.rank == kBystander && call == Call::kSend) send_later_message();
        await_signal_outside_mpi(sender);
    }
    send_eagerly_again(flood);
}

// Each opens its job, since memory that an earlier case has freed would hide the growth.
const Case remote_send(
    "first/flood_by_send_over_rdma", [] { run(1, Call::kSend); }, 4);
const Case remote_isend(
    "first/flood_by_isend_over_rdma", [] { run(1, Call::kIsend); }, 4);
const Case local_send(
    "first/flood_by_send_over_shared_memory", [] { run(kNeighbour, Call::kSend); }, 4);
const Case local_isend(
    "first/flood_by_isend_over_shared_memory", [] { run(kNeighbour, Call::kIsend); }, 4);

}  // namespace
}  // namespace btl_rdma::test
