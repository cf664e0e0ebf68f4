// Messages whose two buffers differ: in their datatypes, or in their sizes.
#include <memory>

#include "test/mpi/pair.hpp"

namespace btl_rdma::test {
namespace {

const Case mixes("shape/each_to_each", [] {
    const Pair pair;
    std::size_t round = 0;
    for (const Shape from : kShapes) {
        for (const Shape to : kShapes) {
            ++round;
            for (const std::size_t size : kSizesOfEachProtocol) {
                Parcel own(size, job.leads() ? from : to);
                deliver(pair, own, kTimings[(round + round / kShapes.size()) % 2], size);
            }
        }
    }
});

const Case blocking("shape/blocking_and_to_oneself", [] {
    const Pair pair;
    for (const Shape shape : kShapes) {
        for (const std::size_t size : kSizesOfEachProtocol) {
            Parcel out(size, shape), in(size, shape), copy(size, Shape::kSpaced);
            out.fill(size);
            if (job.leads()) out.send(MPI_Send, pair.peer, 0, pair.comm);
            in.expect(in.receive(pair.peer, 0, pair.comm), {pair.peer, 0, size, size});
            if (!job.leads()) out.send(MPI_Send, pair.peer, 0, pair.comm);

            MPI_Request request = copy.start_receive(0, 0, MPI_COMM_SELF);
            out.send(MPI_Ssend, 0, 0, MPI_COMM_SELF);
            copy.expect(wait(request), {0, 0, size, size});
        }
    }
});

const Case roomy("shape/shorter_than_the_buffer", [] {
    const Pair pair;
    for (const Timing timing : kTimings) {
        for (const Shape shape : kShapes) {
            for (const std::size_t size : kSizesOfEachProtocol) {
                Parcel own = job.leads() ? Parcel(size) : Parcel(2 * size + 8, shape);
                deliver(pair, own, timing, size);
            }
        }
    }
});

enum class Call { kPosted, kUnexpected, kBlocking, kMatched };

int receive_by(Call call, const Pair& pair, const Parcel& parcel) {
    if (call != Call::kPosted) pair.meet();
    if (call == Call::kBlocking)
        return MPI_Recv(parcel.address(), parcel.count(), parcel.type(), pair.peer, 0, pair.comm,
                        MPI_STATUS_IGNORE);
    MPI_Request request;
    if (call == Call::kMatched) {
        MPI_Message message;
        MPI_Mprobe(pair.peer, 0, pair.comm, &message, MPI_STATUS_IGNORE);
        MPI_Imrecv(parcel.address(), parcel.count(), parcel.type(), &message, &request);
    } else {
        request = parcel.start_receive(pair.peer, 0, pair.comm);
    }
    if (call == Call::kPosted) pair.meet();
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void truncate_once(const Pair& pair, Parcel own, Call call, std::size_t size) {
    if (job.leads()) {
        own.fill(size);
        if (call == Call::kPosted) pair.meet();
        MPI_Request request = own.start(MPI_Isend, pair.peer, 0, pair.comm);
        if (call != Call::kPosted) pair.meet();
        check(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS, "the send of %zu bytes failed", size);
        return;
    }
    const int error = error_class(receive_by(call, pair, own));
    check(error == MPI_ERR_TRUNCATE, "%zu bytes into %zu gave the error class %d", size, own.size(), error);
    own.expect(own.size(), size);
}

// The buffer gets what fits, and the next message is none the worse.
void truncate(std::initializer_list<std::size_t> sizes, Shape from, Shape to) {
    const Pair pair;
    MPI_Comm_set_errhandler(pair.comm, MPI_ERRORS_RETURN);
    for (const std::size_t size : sizes) {
        for (const std::size_t room : {std::size_t{0}, std::size_t{8}, size / 16 * 8, size - 8}) {
            for (const Call call : {Call::kPosted, Call::kUnexpected, Call::kBlocking, Call::kMatched})
                truncate_once(pair, job.leads() ? Parcel(size, from) : Parcel(room, to), call, size);
        }
        Parcel next(size);
        deliver(pair, next, Timing::kSentFirst, size);
    }
}

void truncate_each_shape(std::initializer_list<std::size_t> sizes) {
    for (const Shape from : kDenseAndSparse) {
        for (const Shape to : kDenseAndSparse) truncate(sizes, from, to);
    }
}

const Case small("truncation/small", [] { truncate_each_shape({16, 1000, 4000}); });
// Over the plugin these are eager, and arrive in several segments.
const Case middling("truncation/middling", [] { truncate_each_shape({12'000, 16'000}); });
const Case large("truncation/large", [] { truncate_each_shape({40'000, kRendezvousSize + 8}); });

// The sender's buffer is contiguous. The receiver's has a gap of `gap` bytes before its last block.
void send_above_4_gib(std::size_t gap) {
    constexpr int kBlocks = 4097;
    constexpr std::size_t kSize = kBlocks * kMiB, kHead = kSize - kMiB;
    if (job.leads()) gap = 0;
    const auto memory = std::make_unique_for_overwrite<std::byte[]>(kSize + gap);  // NOLINT(*-c-arrays)
    std::byte* tail = memory.get() + kHead + gap;
    if (job.leads()) {
        fill(memory.get(), kHead, 1);
        fill(tail, kMiB, 2);
    }
    MPI_Datatype block, type;
    const std::array lengths{kBlocks - 1, 1};
    const std::array<MPI_Aint, 2> offsets{0, tail - memory.get()};
    MPI_Type_contiguous(kMiB, MPI_BYTE, &block);
    MPI_Type_create_hindexed(2, lengths.data(), offsets.data(), block, &type);
    MPI_Type_commit(&type);
    if (job.leads()) {
        MPI_Send(memory.get(), 1, type, job.partner(), 0, MPI_COMM_WORLD);
    } else {
        MPI_Status probed, received;
        MPI_Probe(job.partner(), 0, MPI_COMM_WORLD, &probed);
        MPI_Recv(memory.get(), 1, type, job.partner(), 0, MPI_COMM_WORLD, &received);
        for (const MPI_Status& status : {probed, received}) {
            MPI_Count size = 0;
#if MPI_VERSION >= 4
            MPI_Get_elements_c(&status, MPI_BYTE, &size);
#else
            MPI_Get_elements_x(&status, MPI_BYTE, &size);
#endif
            check(size == kSize, "the status has %lld bytes", static_cast<long long>(size));
        }
        verify(memory.get(), kHead, 1);
        verify(tail, kMiB, 2);
    }
    MPI_Type_free(&type);
    MPI_Type_free(&block);
}

const Case huge("huge/contiguous", [] { send_above_4_gib(0); });
const Case huge_gap("huge/with_a_gap", [] { send_above_4_gib(64); });

}  // namespace
}  // namespace btl_rdma::test
