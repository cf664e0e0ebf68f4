// Transfers that find the locked-memory limit used up by others. They need a limit of at most 8 MiB.
#include <functional>

#include "test/mpi/window.hpp"

namespace btl_rdma::test {
namespace {

constexpr std::size_t kTransferSize = 600 * kKiB + 3;
constexpr int kOvertakingTag = 999;

// A send stays pinned until it is received. The leader's take all there is while `work` runs on both ranks.
void while_leader_is_starved(const std::function<void()>& work) {
    constexpr std::uint64_t kSends = 80;
    constexpr std::size_t kSendSize = 130 * kKiB;
    Batch batch;
    for (std::uint64_t i = 0; i < kSends && job.leads(); ++i)
        batch.send(Message(kSendSize, i), job.partner());
    MPI_Barrier(MPI_COMM_WORLD);
    work();
    MPI_Barrier(MPI_COMM_WORLD);
    for (std::uint64_t i = 0; i < kSends && !job.leads(); ++i) Message(kSendSize, i).receive(job.partner());
    batch.finish();
}

void overtake(bool sends) {
    std::vector<std::byte> bytes(kTransferSize);
    if (sends) {
        fill(bytes.data(), kTransferSize, 1);
        MPI_Send(bytes.data(), kTransferSize, MPI_BYTE, job.partner(), kOvertakingTag, MPI_COMM_WORLD);
    } else {
        MPI_Recv(bytes.data(), kTransferSize, MPI_BYTE, job.partner(), kOvertakingTag, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        verify(bytes.data(), kTransferSize, 1);
    }
}

// In two halves, so that one waits for the other.
void put_and_get(const Window& window, std::size_t size) {
    const std::size_t half = size / 2;
    std::vector<std::byte> written(size), read(size);
    fill(written.data(), size, job.rank);
    MPI_Win_fence(0, window);
    window.put(written.data(), half, job.partner(), 0);
    window.put(&written[half], size - half, job.partner(), half);
    MPI_Win_fence(0, window);
    verify(window.data(), size, job.partner());
    window.get(read.data(), half, job.partner(), 0);
    window.get(&read[half], size - half, job.partner(), half);
    MPI_Win_fence(0, window);
    verify(read.data(), size, job.rank);
}

const Case receiver("limit/starved_receiver",
                    [] { while_leader_is_starved([] { overtake(!job.leads()); }); });
const Case sender("limit/starved_sender", [] { while_leader_is_starved([] { overtake(job.leads()); }); });

const Case origin("limit/starved_origin", [] {
    const Window window(Flavour::kCreated, kTransferSize);
    put_and_get(window, 2);  // osc/rdma pins a buffer of its own at its first use
    while_leader_is_starved([&] { put_and_get(window, kTransferSize); });
});

// For one device.
const Case most("tight/window_takes_most_of_the_limit", [] {
    constexpr std::size_t kSize = 9 * kMiB / 2;
    put_and_get(Window(Flavour::kCreated, kSize), kSize);
});

const Case beyond("script/window_beyond_the_limit",
                  [] { const Window window(Flavour::kCreated, 16 * kMiB); });

}  // namespace
}  // namespace btl_rdma::test
