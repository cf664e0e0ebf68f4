// Puts and gets under each kind of synchronisation, and targets that stay outside MPI.
#include <numeric>

#include "test/mpi/window.hpp"

namespace btl_rdma::test {
namespace {

constexpr std::array<std::size_t, 5> kSizes{1, 8, 61, 4 * kKiB + 1, 70 * kKiB + 3};
constexpr std::size_t kSlotSize = std::accumulate(kSizes.begin(), kSizes.end(), std::size_t{0});

std::uint64_t seed_of(int origin, int target) { return origin * job.size + target; }

// Each origin has a slot in each window, which it writes and reads back in pieces of odd size and alignment.
class Slots {
  public:
    explicit Slots(Flavour flavour) : window(flavour, kSlotSize * job.size) {
        for (int target = 0; target < job.size; ++target) {
            fill(&written_[target * kSlotSize], kSlotSize, seed_of(job.rank, target));
        }
    }
    void put(int target) { in_pieces(&Window::put, written_, target); }
    void get(int target) { in_pieces(&Window::get, read_, target); }

    void verify_own_window() const {
        for (int origin = 0; origin < job.size; ++origin) {
            verify(window.data() + origin * kSlotSize, kSlotSize, seed_of(origin, job.rank));
        }
    }
    void verify_gets() const {
        for (int target = 0; target < job.size; ++target) {
            verify(&read_[target * kSlotSize], kSlotSize, seed_of(job.rank, target));
        }
        // Half of the ranks are on the other host.
        put_.expect_at_least(kSlotSize * job.size / 2);
        got_.expect_at_least(kSlotSize * job.size / 2);
    }

    Window window;

  private:
    template <class Move>
    void in_pieces(Move move, std::vector<std::byte>& local, int target) {
        std::size_t offset = 0;
        for (const std::size_t size : kSizes) {
            (window.*move)(&local[target * kSlotSize + offset], size, target, job.rank * kSlotSize + offset);
            offset += size;
        }
    }

    std::vector<std::byte> written_ = std::vector<std::byte>(kSlotSize * job.size);
    std::vector<std::byte> read_ = written_;
    Counter put_{"bytes_put"};
    Counter got_{"bytes_got"};
};

// `epoch` calls its second argument for every target, and returns when all ranks' operations are complete.
template <class Epoch>
void put_then_get(const Epoch& epoch) {
    for (const Flavour flavour : kFlavours) {
        Slots slots(flavour);
        epoch(slots.window, [&](int target) { slots.put(target); });
        slots.verify_own_window();
        epoch(slots.window, [&](int target) { slots.get(target); });
        slots.verify_gets();
    }
}

const Case fence("window/fence", [] {
    put_then_get([](const Window& window, const auto& access) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
        for (int target = 0; target < job.size; ++target) access(target);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    });
});

const Case active_pairs("window/post_start_complete_wait", [] {
    put_then_get([](const Window& window, const auto& access) {
        MPI_Group all;
        MPI_Comm_group(MPI_COMM_WORLD, &all);
        MPI_Win_post(all, 0, window);
        MPI_Win_start(all, 0, window);
        for (int target = 0; target < job.size; ++target) access(target);
        MPI_Win_complete(window);
        MPI_Win_wait(window);
        MPI_Group_free(&all);
    });
});

const Case lock("window/lock", [] {
    put_then_get([](const Window& window, const auto& access) {
        for (int target = 0; target < job.size; ++target) {
            MPI_Win_lock(target % 2 == 0 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, 0, window);
            access(target);
            MPI_Win_unlock(target, window);
        }
        MPI_Barrier(MPI_COMM_WORLD);
    });
});

const Case large("window/large", [] {
    const std::size_t size = (job.full ? 32 : 2) * kMiB + 5;
    const Window window(Flavour::kCreated, size);
    std::vector<std::byte> written(size), read(size);
    fill(written.data(), size, job.rank);
    MPI_Win_fence(0, window);
    window.put(written.data(), size, job.partner(), 0);
    MPI_Win_fence(0, window);
    verify(window.data(), size, job.partner());
    window.get(read.data(), size, job.partner(), 0);
    MPI_Win_fence(0, window);
    verify(read.data(), size, job.rank);
});

// Far more reads than a connection may have outstanding; on iWARP a put ends in one too. A deadlock of
// Soft-iWARP would show as a recovery.
const Case crossing("steady/puts_and_gets_both_ways", [] {
    constexpr std::size_t kPiece = 2 * kKiB, kSize = 100 * kPiece;
    const Counter recoveries("recoveries");
    const Window window(Flavour::kCreated, kSize);
    std::vector<std::byte> written(kSize), read(kSize);
    for (std::uint64_t round = 0; round < 5; ++round) {
        fill(written.data(), kSize, 2 * round + job.rank);
        MPI_Win_fence(0, window);
        for (std::size_t at = 0; at < kSize; at += kPiece)
            window.put(&written[at], kPiece, job.partner(), at);
        MPI_Win_fence(0, window);
        verify(window.data(), kSize, 2 * round + job.partner());
        for (std::size_t at = 0; at < kSize; at += kPiece) window.get(&read[at], kPiece, job.partner(), at);
        MPI_Win_fence(0, window);
        verify(read.data(), kSize, 2 * round + job.rank);
    }
    recoveries.expect_exactly(0);
});

// Regions come and go, often at the same address.
const Case reattached("window/dynamic_regions_come_and_go", [] {
    const Window window(Flavour::kDynamic, 8);
    for (int round = 0; round < 4; ++round) {
        const std::size_t size = (100 + 20 * round) * kKiB;
        std::vector<std::byte> region(size), written(size);
        MPI_Win_attach(window, region.data(), static_cast<MPI_Aint>(size));
        MPI_Aint own = 0, other = 0;
        MPI_Get_address(region.data(), &own);
        MPI_Sendrecv(&own, 1, MPI_AINT, job.partner(), 0, &other, 1, MPI_AINT, job.partner(), 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        fill(written.data(), size, seed_of(round, job.rank));
        {
            const SharedEpoch epoch(window);
            const int count = static_cast<int>(size);
            MPI_Put(written.data(), count, MPI_BYTE, job.partner(), other, count, MPI_BYTE, window);
        }
        verify(region.data(), size, seed_of(round, job.partner()));
        MPI_Win_detach(window, region.data());
    }
});

// The news of the flush takes another way than the data: through the target's neighbour, or shared memory.
const Case flush(
    "window/flush_means_placed",
    [] {
        constexpr int kTarget = 1, kWitness = 3;
        constexpr std::size_t kSize = 200 * kKiB;
        const Window window(Flavour::kAllocated, kSize);
        const SharedEpoch epoch(window);
        std::vector<std::byte> written(kSize);
        const auto tell = [](int rank) { Message(1, 0).send(rank); };
        const auto hear = [](int rank) { Message(1, 0).receive(rank); };
        for (int round = 0; round < 12; ++round) {
            const std::size_t size = round % 3 == 0 ? kSize : 8 << round;
            if (job.rank == 0) {
                fill(written.data(), size, round);
                window.put(written.data(), size, kTarget, 0);
                MPI_Win_flush(kTarget, window);
                tell(kWitness);
                hear(kTarget);
            } else if (job.rank == kWitness) {
                hear(0);
                tell(kTarget);
            } else if (job.rank == kTarget) {
                hear(kWitness);
                verify(window.data(), size, round);
                tell(0);
            }
        }
    },
    4);

// One origin works on every window while all other ranks are outside MPI. It fails by its time limit.
void work_on_absent_targets(Flavour flavour, int origin) {
    constexpr std::size_t kData = 8, kSize = 40 * kKiB;
    constexpr std::int64_t kAdditions = 5;
    const Window window(flavour, kData + kSize, Hint::kSingleIntrinsic);
    if (job.rank != origin) {
        give_signal();
        await_signal_outside_mpi(origin);
        verify(window.data() + kData, kSize, job.rank);
        check(window.own<std::int64_t>(0) == -kAdditions, "the atomic operations left a wrong value");
        return;
    }
    for (int rank = 0; rank < job.size; ++rank) {
        if (rank != origin) await_signal_outside_mpi(rank);
    }
    const Counter atomics("atomic_operations");
    for (int target = 0; target < job.size; ++target) {
        std::vector<std::byte> written(kSize), read(kSize);
        fill(written.data(), kSize, target);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
        window.put(written.data(), kSize, target, kData);
        for (int count = 0; count < kAdditions; ++count)
            window.fetch_and_op<std::int64_t>(1, MPI_SUM, target, 0);
        window.compare_and_swap(kAdditions, -kAdditions, target, 0);
        window.get(read.data(), kSize, target, kData);
        MPI_Win_unlock(target, window);
        verify(read.data(), kSize, target);
    }
    atomics.expect_at_least(kAdditions);
    give_signal();
}

// The last rank does not lead its host, and has not met all others when this opens the job.
const Case absent_allocated("absent/targets_of_allocated_window",
                            [] { work_on_absent_targets(Flavour::kAllocated, job.size - 1); });
const Case absent_created("absent/targets_of_created_window",
                          [] { work_on_absent_targets(Flavour::kCreated, 0); });
const Case absent_dynamic("absent/targets_of_dynamic_window",
                          [] { work_on_absent_targets(Flavour::kDynamic, 1); });

// Far more requests than credits, so the target must also return those from outside MPI.
const Case absent_stream("absent/target_of_many_atomics", [] {
    const std::int64_t additions = job.full ? 5000 : 300, one = 1;
    const Window window(Flavour::kAllocated, 8, Hint::kSingleIntrinsic);
    if (!job.leads()) {
        give_signal();
        await_signal_outside_mpi(job.partner());
        return check(window.own<std::int64_t>(0) == additions, "the total is wrong");
    }
    await_signal_outside_mpi(job.partner());
    MPI_Win_lock(MPI_LOCK_SHARED, job.partner(), 0, window);
    for (int count = 0; count < additions; ++count) {
        MPI_Accumulate(&one, 1, MPI_INT64_T, job.partner(), 0, 1, MPI_INT64_T, MPI_SUM, window);
    }
    MPI_Win_unlock(job.partner(), window);
    give_signal();
});

}  // namespace
}  // namespace btl_rdma::test
