// Messages of every protocol, from the smallest to those that all rails share.
#include <algorithm>
#include <vector>

#include "tools/accept/workload/job.hpp"
#include "tools/accept/workload/pattern.hpp"

namespace btl_rdma::workload {
namespace {

// More neighbours would only spend a low locked-memory limit on connections.
constexpr int kDistances = 4;

// The sizes shift from round to round, so that they cross the protocols' limits at every alignment.
std::vector<std::size_t> shifted(std::vector<std::size_t> sizes, std::uint64_t round) {
    for (std::size_t& size : sizes) size += round * 37 % (size / 8 + 1);
    return sizes;
}

}  // namespace

void exchange(Job& job, const Round& round, std::span<const std::size_t> sizes,
              const std::function<void()>& while_in_flight) {
    // The buffers are new each time, so the registration cache must follow memory that comes and goes.
    std::vector<std::vector<std::byte>> outgoing, incoming;
    std::vector<MPI_Request> requests(2 * sizes.size());
    for (std::size_t item = 0; item < sizes.size(); ++item) {
        fill(outgoing.emplace_back(sizes[item]), job.seed(job.rank(), round.number, item));
        incoming.emplace_back(sizes[item]);
    }
    // All have one tag, so a message that overtakes another lands in the wrong buffer.
    for (std::size_t item = 0; item < sizes.size(); ++item) {
        const int count = static_cast<int>(sizes[item]);
        MPI_Irecv(incoming[item].data(), count, MPI_BYTE, round.behind, 0, MPI_COMM_WORLD,
                  &requests[2 * item]);
        MPI_Isend(outgoing[item].data(), count, MPI_BYTE, round.ahead, 0, MPI_COMM_WORLD,
                  &requests[2 * item + 1]);
        if (while_in_flight && item == sizes.size() / 2) while_in_flight();
    }
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    for (std::size_t item = 0; item < sizes.size(); ++item)
        job.verify(incoming[item], job.seed(round.behind, round.number, item), round.behind, "a message");
}

void test_messages(Job& job, double seconds) {
    std::vector<std::size_t> burst(200);
    for (std::size_t item = 0; item < burst.size(); ++item) burst[item] = item;
    const std::vector<std::size_t> mixed{2000, 8, 16'000, 31'000, 64, 62'000, 125'000, 1, 300'000};
    const std::vector<std::size_t> single{0, 8, 64, 600, 4000, kMiB + 1, 3 * kMiB};

    std::uint64_t number = 0, exchanges = 0;
    job.repeat(seconds, [&] {
        Round round = job.round(number, kDistances);
        const auto in_one_exchange = [&](std::span<const std::size_t> sizes) {
            round.number = exchanges++;
            exchange(job, round, sizes);
        };
        for (const std::size_t size : shifted(single, number)) in_one_exchange({&size, 1});
        in_one_exchange(burst);
        in_one_exchange(shifted(mixed, number++));
    });
}

}  // namespace btl_rdma::workload
