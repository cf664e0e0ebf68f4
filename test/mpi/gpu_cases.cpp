// Buffers in the memory of the stand-in GPU, which crashes whoever touches it.
#include <dlfcn.h>

#include "test/accelerator/standin.hpp"
#include "test/mpi/pair.hpp"
#include "test/mpi/parcel.hpp"
#include "test/mpi/window_exercise.hpp"

namespace btl_rdma::test {
namespace {

constexpr std::size_t kHalf = StandInMemory::kBytes / 2;

StandInMemory& gpu() {
    void* memory = dlsym(RTLD_DEFAULT, StandInMemory::kSymbol);
    require(memory != nullptr, "finding the stand-in accelerator");
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): it is not null after `require`.
    return *static_cast<StandInMemory*>(memory);
}

// There are two of each kind.
Buffer buffer(bool is_on_gpu, std::size_t size, std::size_t index = 0) {
    static std::vector<std::byte> host(StandInMemory::kBytes);
    const std::size_t offset = index * kHalf;
    return is_on_gpu ? Buffer{gpu().device + offset, gpu().view + offset, size}
                     : Buffer{&host[offset], &host[offset], size};
}

void send_every_size(bool from_gpu, bool to_gpu) {
    for (std::size_t size = 1; size < kHalf / 2; size = 5 * size + 3) {
        const Buffer own = buffer(job.leads() ? from_gpu : to_gpu, size);
        fill(own.view, size, job.leads() ? size : 0);
        job.leads() ? send(own.address, size, job.partner()) : receive(own.address, size, job.partner());
        verify(own.view, size, size);
    }
}

const Case to_gpu("gpu/messages_from_host", [] { send_every_size(false, true); });
const Case to_host("gpu/messages_to_host", [] { send_every_size(true, false); });
const Case between("gpu/messages_between_gpus", [] { send_every_size(true, true); });

Parcel parcel(bool is_on_gpu, std::size_t size, Shape shape, std::size_t index = 0) {
    const Buffer own = buffer(is_on_gpu, kHalf, index);
    return {size, shape, own.address, own.view};
}

void send_shapes(bool is_on_gpu, Shape shape) {
    const Pair pair;
    for (const Timing timing : kTimings) {
        for (const std::size_t size : kSizesOfEachProtocol) {
            Parcel own = parcel(is_on_gpu, size, shape);
            deliver(pair, own, timing, size);
        }
    }
}

const Case shapes("gpu/messages_with_gaps", [] {
    send_shapes(true, Shape::kVector);
    send_shapes(job.leads(), job.leads() ? Shape::kSpaced : Shape::kBytes);
    send_shapes(!job.leads(), job.leads() ? Shape::kBytes : Shape::kSpaced);
});

const Case early("gpu/messages_posted_or_unexpected", [] {
    send_shapes(true, Shape::kBytes);
    send_shapes(true, Shape::kShifted);
});

const Case to_self("gpu/messages_to_oneself", [] {
    ping_pong(1);
    for (const std::size_t size : kSizesOfEachProtocol) {
        Parcel out = parcel(true, size, Shape::kBytes, 0), in = parcel(true, size, Shape::kBytes, 1);
        out.fill(size);
        MPI_Request request = out.start(MPI_Isend, job.rank, 0, MPI_COMM_WORLD);
        in.expect(in.receive(job.rank, 0, MPI_COMM_WORLD), {job.rank, 0, size, size});
        wait(request);
    }
});

void access_window(bool target_is_on_gpu, bool origin_is_on_gpu) {
    exercise_window(buffer(target_is_on_gpu, kMiB, 0), buffer(origin_is_on_gpu, kMiB, 1));
}

const Case origin("gpu/origin_of_window", [] { access_window(false, true); });
const Case target("gpu/window", [] { access_window(true, false); });
const Case both("gpu/window_and_origin", [] { access_window(true, true); });

const Case failing("script/gpu_copy_fails", [] {
    const Buffer own = buffer(!job.leads(), kRendezvousSize);
    gpu().fails_copies = true;
    job.leads() ? send(own.address, own.size, job.partner()) : receive(own.address, own.size, job.partner());
});

}  // namespace
}  // namespace btl_rdma::test
