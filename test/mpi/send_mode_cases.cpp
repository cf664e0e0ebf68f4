// The four send modes, each blocking, non-blocking and persistent. Also partitioned sends.
#include "test/mpi/pair.hpp"

namespace btl_rdma::test {
namespace {

struct Mode {
    Parcel::Send blocking;
    Parcel::StartSend immediate, persistent;
};

// Detaching waits until the buffered messages have left.
class AttachedBuffer {
  public:
    explicit AttachedBuffer(std::size_t size) : memory_(size) {
        MPI_Buffer_attach(memory_.data(), static_cast<int>(size));
    }
    ~AttachedBuffer() {
        void* address = nullptr;
        int size = 0;
        MPI_Buffer_detach(static_cast<void*>(&address), &size);
        fill(memory_.data(), memory_.size(), 0);
    }
    AttachedBuffer(const AttachedBuffer&) = delete;
    AttachedBuffer& operator=(const AttachedBuffer&) = delete;

  private:
    std::vector<std::byte> memory_;
};

// One message in each form, and two more from the same persistent request. When ob1 starts a large buffered
// send again it sends the old bytes, over TCP too.
int rounds_of(const Mode& mode) { return mode.persistent == MPI_Bsend_init && !job.own_pml ? 3 : 5; }

void send_in_each_form(const Pair& pair, const Mode& mode, Parcel& parcel) {
    const AttachedBuffer attached(rounds_of(mode) * (parcel.size() + MPI_BSEND_OVERHEAD));
    MPI_Request persistent = parcel.start(mode.persistent, pair.peer, 1, pair.comm);
    for (int round = 0; round < rounds_of(mode); ++round) {
        parcel.fill(round);
        pair.meet();
        if (round == 0) {
            parcel.send(mode.blocking, pair.peer, 1, pair.comm);
        } else if (round == 1) {
            MPI_Request request = parcel.start(mode.immediate, pair.peer, 1, pair.comm);
            wait(request);
        } else {
            MPI_Start(&persistent);
            wait(persistent);
        }
        parcel.clear();
    }
    MPI_Request_free(&persistent);
}

// The receive is always posted first, as the ready mode demands.
void receive_each_form(const Pair& pair, const Mode& mode, Parcel& parcel) {
    MPI_Request request;
    MPI_Recv_init(parcel.address(), parcel.count(), parcel.type(), pair.peer, 1, pair.comm, &request);
    for (int round = 0; round < rounds_of(mode); ++round) {
        MPI_Start(&request);
        pair.meet();
        parcel.expect(wait(request), {pair.peer, 1, parcel.size(), static_cast<std::uint64_t>(round)});
    }
    MPI_Request_free(&request);
}

void use(const Mode& mode) {
    const Pair pair;
    for (const Shape shape : kDenseAndSparse) {
        for (const std::size_t size : kSizesOfEachProtocol) {
            Parcel parcel(size, shape);
            job.leads() ? send_in_each_form(pair, mode, parcel) : receive_each_form(pair, mode, parcel);
        }
    }
}

const Case standard("mode/standard", [] { use({MPI_Send, MPI_Isend, MPI_Send_init}); });
const Case synchronous("mode/synchronous", [] { use({MPI_Ssend, MPI_Issend, MPI_Ssend_init}); });
const Case buffered("mode/buffered", [] { use({MPI_Bsend, MPI_Ibsend, MPI_Bsend_init}); });
const Case ready("mode/ready", [] { use({MPI_Rsend, MPI_Irsend, MPI_Rsend_init}); });

const Case waits("mode/synchronous_waits_for_its_receive", [] {
    const Pair pair;
    for (const std::size_t size : kSizesOfEachProtocol) {
        Parcel parcel(size);
        MPI_Request request = MPI_REQUEST_NULL;
        if (job.leads()) {
            parcel.fill(size);
            request = parcel.start(MPI_Issend, pair.peer, 0, pair.comm);
        } else {
            MPI_Probe(pair.peer, 0, pair.comm, MPI_STATUS_IGNORE);
        }
        pair.meet();
        check(!job.leads() || !is_complete(request), "a send of %zu bytes was complete with no receive",
              size);
        pair.meet();
        if (!job.leads()) parcel.expect(parcel.receive(pair.peer, 0, pair.comm), {pair.peer, 0, size, size});
        wait(request);
    }
});

// Both ranks send first. The persistent request starts again while its earlier message is still buffered.
const Case local("mode/buffered_needs_no_receive", [] {
    const Pair pair;
    for (const std::size_t size : kSizesOfEachProtocol) {
        const AttachedBuffer attached(4 * (size + MPI_BSEND_OVERHEAD));
        Parcel parcel(size, Shape::kVector);
        parcel.fill(0);
        parcel.send(MPI_Bsend, pair.peer, 0, pair.comm);
        parcel.fill(1);
        MPI_Request request = parcel.start(MPI_Ibsend, pair.peer, 0, pair.comm);
        wait(request);
        request = parcel.start(MPI_Bsend_init, pair.peer, 0, pair.comm);
        for (const int seed : {2, 3}) {
            parcel.fill(seed);
            MPI_Start(&request);
            wait(request);
        }
        MPI_Request_free(&request);
        parcel.clear();
        pair.meet();
        for (std::uint64_t seed = 0; seed < 4; ++seed)
            parcel.expect(parcel.receive(pair.peer, 0, pair.comm), {pair.peer, 0, size, seed});
    }
});

// What one message left in the request must not narrow the wildcards or the room for the next.
const Case wildcard("mode/persistent_wildcard_receive", [] {
    const Pair pair;
    Parcel in(kSizesOfEachProtocol.back(), Shape::kSpaced);
    MPI_Request request;
    MPI_Recv_init(in.address(), in.count(), in.type(), MPI_ANY_SOURCE, MPI_ANY_TAG, pair.comm, &request);
    for (int tag = 0; tag < 24; ++tag) {
        const int other = tag % 4 == 3 ? 1 - pair.peer : pair.peer;
        Parcel out(kSizesOfEachProtocol[tag * 5 % kSizesOfEachProtocol.size()]);
        out.fill(tag);
        in.clear();
        MPI_Request sent = out.start(MPI_Isend, other, tag, pair.comm);
        MPI_Start(&request);
        in.expect(wait(request), {other, tag, out.size(), static_cast<std::uint64_t>(tag)});
        wait(sent);
        pair.meet();
    }
    MPI_Request_free(&request);
});

const Case replace("mode/sendrecv_replace", [] {
    const Pair pair;
    for (const Shape shape : kDenseAndSparse) {
        for (const std::size_t size : kSizesOfEachProtocol) {
            Parcel parcel(size, shape);
            parcel.fill(size + job.rank);
            MPI_Status status;
            MPI_Sendrecv_replace(parcel.address(), parcel.count(), parcel.type(), pair.peer, 2,
                                 MPI_ANY_SOURCE, 2, pair.comm, &status);
            parcel.expect(status, {pair.peer, 2, size, size + job.partner()});
        }
    }
});

#if OMPI_MAJOR_VERSION >= 5
const Case partitioned("mode/partitioned", [] {
    constexpr int kParts = 4;
    const Pair pair;
    for (const std::size_t part_size : {std::size_t{8}, std::size_t{12'000}, kRendezvousSize}) {
        Parcel parcel(kParts * part_size);
        const auto count = static_cast<MPI_Count>(part_size);
        MPI_Request request;
        job.leads() ? MPI_Psend_init(parcel.address(), kParts, count, MPI_BYTE, pair.peer, 0, pair.comm,
                                     MPI_INFO_NULL, &request)
                    : MPI_Precv_init(parcel.address(), kParts, count, MPI_BYTE, pair.peer, 0, pair.comm,
                                     MPI_INFO_NULL, &request);
        for (int round = 0; round < 3; ++round) {
            if (job.leads()) parcel.fill(round);
            MPI_Start(&request);
            for (int part = kParts; job.leads() && part-- > 0;) MPI_Pready(part, request);
            for (int has_arrived = 0; !job.leads() && has_arrived == 0;)
                MPI_Parrived(request, round, &has_arrived);
            wait(request);
            parcel.expect(parcel.size(), round);
        }
        MPI_Request_free(&request);
    }
});
#endif

}  // namespace
}  // namespace btl_rdma::test
