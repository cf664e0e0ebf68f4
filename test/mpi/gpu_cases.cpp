// What must hold for GPU memory by every way: dma-buf, peer memory and staging.
#include <thread>

#include "test/mpi/gpu_buffer.hpp"
#include "test/mpi/pair.hpp"

namespace btl_rdma::test {
namespace {

constexpr std::size_t kLargest = 64 * kMiB;

void send_every_size(Direction direction) {
    const Allocated own(direction.own(), kLargest + 3);
    pass_on(own, 0, 1);
    for (std::size_t size = 1; size < kLargest / 2; size = 5 * size + 3)
        pass_on({own.address + size % 4, own.view + size % 4, size}, size, size);
    for (const std::size_t size : {64 * kKiB, 256 * kKiB + 1, 4 * kMiB + 8, kLargest})
        pass_on(own, size, size);
}

const Case between("gpu/messages_between_gpus", [] { send_every_size({0, 1}); });
const Case to_gpu("gpu/messages_from_host", [] { send_every_size({kHost, 0}); });
const Case to_host("gpu/messages_to_host", [] { send_every_size({0, kHost}); });

void send_shapes(int gpu, Shape shape) {
    const Pair pair;
    const Allocated memory(gpu, 4 * kMiB);
    for (const Timing timing : kTimings) {
        for (const std::size_t size : kSizesOfEachProtocol) {
            Parcel own(size, shape, memory.address, memory.view);
            deliver(pair, own, timing, size);
        }
    }
}

const Case shapes("gpu/messages_with_gaps", [] {
    for (const Direction direction : kDirections) {
        send_shapes(direction.own(), Shape::kVector);
        send_shapes(direction.own(), job.leads() ? Shape::kSpaced : Shape::kBytes);
        send_shapes(direction.own(), job.leads() ? Shape::kBytes : Shape::kSpaced);
    }
});

const Case early("gpu/messages_posted_or_unexpected", [] {
    for (const Shape shape : {Shape::kBytes, Shape::kWords, Shape::kShifted, Shape::kPadded})
        send_shapes(0, shape);
    // ob1 looks for GPU memory only at the address that it is given.
    if (job.own_pml) send_shapes(0, Shape::kAbsolute);
});

const Case many("gpu/messages_in_flight_together", [] {
    constexpr std::size_t kCount = 40, kSize = 600 * kKiB + 8;
    for (const Direction direction : kDirections) {
        const Allocated own(direction.own(), kCount * kSize);
        std::vector<MPI_Request> requests(kCount);
        fill(own.view, own.size, job.leads() ? 7 : 8);
        for (std::size_t i = 0; i < kCount; ++i) {
            std::byte* const part = own.address + i * kSize;
            job.leads() ? MPI_Isend(part, kSize, MPI_BYTE, job.partner(), 0, MPI_COMM_WORLD, &requests[i])
                        : MPI_Irecv(part, kSize, MPI_BYTE, job.partner(), 0, MPI_COMM_WORLD, &requests[i]);
        }
        MPI_Waitall(kCount, requests.data(), MPI_STATUSES_IGNORE);
        verify(own.view, own.size, 7);
    }
});

const Case to_self("gpu/messages_to_oneself", [] {
    ping_pong(1);
    const Allocated source(0, kMiB), sink(1, kMiB);
    for (const std::size_t size : kSizesOfEachProtocol) {
        Parcel out(size, Shape::kBytes, source.address, source.view),
            in(size, Shape::kBytes, sink.address, sink.view);
        out.fill(size);
        MPI_Request request = out.start(MPI_Isend, job.rank, 0, MPI_COMM_WORLD);
        in.expect(in.receive(job.rank, 0, MPI_COMM_WORLD), {job.rank, 0, size, size});
        wait(request);
    }
});

const Case movable("gpu/messages_in_managed_and_pooled_memory", [] {
    for (const auto kind : {StandInGpus::Kind::kManaged, StandInGpus::Kind::kPooled}) {
        for (const Direction direction : kDirections) {
            const Allocated own(direction.own(), 3 * kMiB, kind);
            const CopyMeter copied;
            pass_on(own, own.size, 5);
            check(direction.own() == kHost || copied.bytes() >= own.size, "it was not staged");
        }
    }
});

// The stand-in gives each of these the address of the one before, and other pages.
const Case reused("gpu/address_is_used_again", [] {
    const std::byte* first = nullptr;
    for (std::uint64_t round = 0; round < 6; ++round) {
        const Allocated own(0, round < 4 ? 2 * kMiB : (round + 1) * kMiB);
        check(round == 0 || own.address == first, "the address has changed");
        first = own.address;
        pass_on(own, own.size, round);
    }
});

void access_window(int target, int origin) {
    exercise_window(Allocated(target, kMiB), Allocated(origin, kMiB));
}

const Case origin("gpu/origin_of_window", [] { access_window(kHost, 0); });
const Case target("gpu/window", [] { access_window(0, kHost); });
const Case both("gpu/window_and_origin", [] { access_window(0, 1); });

// The leader puts its buffer into its partner's window, and gets it back.
void put_and_get(Direction direction, std::size_t size, MPI_Datatype type, int count) {
    const Allocated memory(direction.to, size), source(direction.from, size), sink(direction.from, size);
    for (const Allocated* each : {&memory, &source, &sink}) fill(each->view, size, each == &source ? 1 : 2);
    const Window window(memory.address, size);
    MPI_Win_fence(0, window);
    if (job.leads()) MPI_Put(source.address, count, type, job.partner(), 0, count, type, window);
    MPI_Win_fence(0, window);
    if (job.leads()) MPI_Get(sink.address, count, type, job.partner(), 0, count, type, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);

    std::vector<std::byte> expected(size);
    fill(expected.data(), size, 2);
    MPI_Sendrecv(source.view, count, type, 0, 0, expected.data(), count, type, 0, 0, MPI_COMM_SELF,
                 MPI_STATUS_IGNORE);
    check(std::memcmp(job.leads() ? sink.view : memory.view, expected.data(), size) == 0,
          "%zu bytes from %d to %d differ", size, direction.from, direction.to);
}

const Case large("gpu/window_of_each_size", [] {
    for (const Direction direction : kDirections) {
        put_and_get(direction, 8, MPI_BYTE, 0);
        put_and_get(direction, kLargest, MPI_BYTE, kLargest);
    }
});

const Case gaps("gpu/window_with_gaps", [] {
    for (const int block : {24, 40'000}) {
        MPI_Datatype type = MPI_DATATYPE_NULL;
        MPI_Type_vector(20, block, 2 * block, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        for (const Direction direction : kDirections)
            put_and_get(direction, std::size_t{40} * block, type, 1);
        MPI_Type_free(&type);
    }
});

const Case threads("threaded_gpu/each_thread_has_a_gpu", [] {
    std::array<std::jthread, StandInGpus::kCount> all;
    for (int gpu = 0; gpu < StandInGpus::kCount; ++gpu) {
        all.at(gpu) = std::jthread([gpu] {
            for (std::uint64_t round = 0; round < 12; ++round) {
                const std::size_t size = (round % 4 + 1) * 300 * kKiB;
                const Allocated own(gpu, size);
                const int count = static_cast<int>(size);
                fill(own.view, size, job.leads() ? round + gpu : ~round);
                job.leads() ? MPI_Send(own.address, count, MPI_BYTE, job.partner(), gpu, MPI_COMM_WORLD)
                            : MPI_Recv(own.address, count, MPI_BYTE, job.partner(), gpu, MPI_COMM_WORLD,
                                       MPI_STATUS_IGNORE);
                verify(own.view, size, round + gpu);
            }
        });
    }
});

const Case away("assisted_gpu/receiver_is_outside_mpi", [] {
    ping_pong(1);
    const Allocated own(0, 5 * kMiB);
    fill(own.view, own.size, job.leads() ? 1 : 2);
    MPI_Request request = MPI_REQUEST_NULL;
    if (!job.leads())
        MPI_Irecv(own.address, static_cast<int>(own.size), MPI_BYTE, job.partner(), 0, MPI_COMM_WORLD,
                  &request);
    MPI_Barrier(MPI_COMM_WORLD);
    if (job.leads()) {
        sleep_outside_mpi(0.1);
        MPI_Ssend(own.address, static_cast<int>(own.size), MPI_BYTE, job.partner(), 0, MPI_COMM_WORLD);
        give_signal();
    } else {
        await_signal_outside_mpi(job.partner());
    }
    wait(request);
    verify(own.view, own.size, 1);
});

const Case failing("script/gpu_copy_fails", [] {
    const Allocated own(job.leads() ? kHost : 0, kRendezvousSize);
    gpus().fails_copies = true;
    pass_on(own, own.size, 1);
});

}  // namespace
}  // namespace btl_rdma::test
