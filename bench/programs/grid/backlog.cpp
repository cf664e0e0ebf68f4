#include "bench/programs/grid/backlog.hpp"

#include <numeric>

#include "bench/programs/grid/greeting.hpp"
#include "bench/programs/grid/open_mpi.hpp"

namespace btl_rdma::bench {
namespace {

constexpr int kSender = 1;
constexpr int kFirstBacklogTag = kTag + 1;
constexpr int kFirstMeasuredTag = kFirstBacklogTag + kLargestSize;
// Enough for the sender to reap its completions and take its credits.
constexpr int kPollsAroundSend = 8;

bool is_posted(const Cell& cell) {
    return cell.pattern == Pattern::kPostedDistinct || cell.pattern == Pattern::kPostedAlike;
}

int backlog_tag(const Cell& cell, int index) {
    const bool is_alike = cell.pattern == Pattern::kPostedAlike || cell.pattern == Pattern::kUnexpectedAlike;
    return kFirstBacklogTag + (is_alike ? 0 : index);
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows of no way to complete a request but MPI_Wait

// Messages keep their order, so afterwards rank 0 has taken in all that was sent before.
void meet(int peer) {
    for (const bool sends : {peer == 0, peer != 0}) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (sends) {
            MPI_Isend(nullptr, 0, MPI_BYTE, peer, kTag, MPI_COMM_WORLD, &request);
        } else {
            MPI_Irecv(nullptr, 0, MPI_BYTE, peer, kTag, MPI_COMM_WORLD, &request);
        }
        nap_until_complete(request);
    }
}

void send_on_cue(const CueLine& line, const Device& device, int number) {
    static Progress* const progress = find_progress();
    const auto poll = [&] {
        for (int call = 0; call < kPollsAroundSend; ++call) progress();
        device.wait_until_sent();
    };
    require(line.take() == Cue::kMissing, "rank 0 is out of step");
    poll();
    const std::int64_t value = number;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(&value, 1, MPI_INT64_T, 0, kFirstMeasuredTag + number, MPI_COMM_WORLD, &request);
    poll();
    line.give(Cue::kSent);
    nap_until_complete(request);
}

}  // namespace

BacklogReceiver::BacklogReceiver(const Cell& cell, const CueLine& line, const Device& device, Meter& meter)
    : cell_(cell), values_(cell.size, -1), requests_(cell.size), line_(line), device_(device), meter_(meter) {
    if (is_posted(cell_)) post_backlog();
    meet(kSender);
}

void BacklogReceiver::run(int rounds) {
    for (int round = 0; round < rounds; ++round, ++number_) {
        const int tag = kFirstMeasuredTag + number_;
        std::int64_t value = -1;
        if (is_posted(cell_)) {
            MPI_Request request = MPI_REQUEST_NULL;
            meter_.measure(
                [&] { MPI_Irecv(&value, 1, MPI_INT64_T, kSender, tag, MPI_COMM_WORLD, &request); });
            wait_for_message();
            meter_.measure([&] { MPI_Wait(&request, MPI_STATUS_IGNORE); });
        } else {
            wait_for_message();
            meter_.measure([&] {
                MPI_Probe(kSender, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
                MPI_Recv(&value, 1, MPI_INT64_T, kSender, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            });
        }
        require(value == number_, "a wrong value arrived");
    }
}

void BacklogReceiver::drain() {
    line_.give(Cue::kMissing);
    if (!is_posted(cell_)) post_backlog();
    for (int index = 0; index < cell_.size; ++index) {
        nap_until_complete(requests_[index]);
        require(values_[index] == index, "a wrong value arrived in the backlog");
    }
    meet(kSender);
}

void BacklogReceiver::post_backlog() {
    for (int index = 0; index < cell_.size; ++index) {
        MPI_Irecv(&values_[index], 1, MPI_INT64_T, kSender, backlog_tag(cell_, index), MPI_COMM_WORLD,
                  &requests_[index]);
    }
}

void BacklogReceiver::wait_for_message() const {
    device_.wait_until_sent();
    line_.give(Cue::kMissing);
    require(line_.take() == Cue::kSent, "the sender is out of step");
    device_.wait_until_delivered();
}

void send_beside_backlog(const Cell& cell, const CueLine& line, const Device& device, int rounds) {
    std::vector<std::int64_t> values(cell.size);
    std::iota(values.begin(), values.end(), 0);
    std::vector<MPI_Request> requests(cell.size);
    const auto send_backlog = [&] {
        for (int index = 0; index < cell.size; ++index) {
            MPI_Isend(&values[index], 1, MPI_INT64_T, 0, backlog_tag(cell, index), MPI_COMM_WORLD,
                      &requests[index]);
        }
    };
    if (!is_posted(cell)) send_backlog();
    meet(0);
    for (int number = 0; number < rounds; ++number) send_on_cue(line, device, number);
    require(line.take() == Cue::kMissing, "rank 0 is out of step");
    if (is_posted(cell)) send_backlog();
    for (MPI_Request& request : requests) nap_until_complete(request);
    meet(0);
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

}  // namespace btl_rdma::bench
