// Non-contiguous datatypes at the sender, the receiver and both.
#include <algorithm>
#include <complex>
#include <cstring>

#include "test/mpi/harness.hpp"

namespace btl_rdma::test {
namespace {

constexpr std::byte kGap{0x5A};

// Blocks of bytes, with a gap after each.
struct Layout {
    std::size_t blocks, block_size, gap;

    std::size_t payload() const { return blocks * block_size; }
    std::size_t stride() const { return block_size + gap; }

    MPI_Datatype commit() const {
        MPI_Datatype type;
        MPI_Type_vector(static_cast<int>(blocks), static_cast<int>(block_size), static_cast<int>(stride()),
                        MPI_BYTE, &type);
        MPI_Type_commit(&type);
        return type;
    }

    // The whole buffer as it must look, gaps included.
    std::vector<std::byte> image(std::uint64_t seed) const {
        std::vector<std::byte> packed(payload()), spread(blocks * stride(), kGap);
        fill(packed.data(), packed.size(), seed);
        for (std::size_t block = 0; block < blocks; ++block) {
            std::memcpy(&spread[block * stride()], &packed[block * block_size], block_size);
        }
        return spread;
    }
};

void transfer(const Layout& layout, std::uint64_t seed) {
    MPI_Datatype type = layout.commit();
    const std::vector<std::byte> image = layout.image(seed);
    if (job.leads()) {
        MPI_Send(image.data(), 1, type, job.partner(), 0, MPI_COMM_WORLD);
    } else {
        std::vector<std::byte> buffer(image.size(), kGap);
        MPI_Recv(buffer.data(), 1, type, job.partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check(std::memcmp(buffer.data(), image.data(), image.size()) == 0,
              "%zu blocks of %zu bytes, %zu apart, arrived wrong", layout.blocks, layout.block_size,
              layout.gap);
    }
    MPI_Type_free(&type);
}

void transfer_all(std::size_t sender_gap, std::size_t receiver_gap) {
    for (const std::size_t block_size : {1, 7, 1000, 70'001}) {
        const std::size_t most = std::min(40'000 * block_size, kMiB) / block_size;
        for (std::size_t blocks = 2; blocks <= most; blocks = blocks * 3 + 1) {
            transfer({blocks, block_size, job.leads() ? sender_gap : receiver_gap}, blocks + block_size);
        }
    }
}

const Case gathered("datatype/gaps_at_sender", [] { transfer_all(5, 0); });
const Case scattered("datatype/gaps_at_receiver", [] { transfer_all(0, 3); });
const Case both("datatype/gaps_at_both", [] { transfer_all(1, 11); });

// The convertor does not split a basic element, so its fragments come out shorter than was asked.
const Case elements("datatype/padded_structs", [] {
    struct Element {
        double value;
        int index;
    };
    for (const int count : {1, 21, 22, 341, 1025, 5462, 50'001}) {
        std::vector<Element> elements(count);
        if (job.leads()) {
            for (int at = 0; at < count; ++at) elements[at] = {at / 3.0 + count, at - count};
            MPI_Send(elements.data(), count, MPI_DOUBLE_INT, job.partner(), 0, MPI_COMM_WORLD);
            continue;
        }
        MPI_Recv(elements.data(), count, MPI_DOUBLE_INT, job.partner(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int at = 0; at < count; ++at) {
            check(elements[at].value == at / 3.0 + count && elements[at].index == at - count,
                  "element %d of %d arrived wrong", at, count);
        }
    }
});

// A long eager message reaches ob1 in pieces, and Open MPI overruns its stack if they split a 32-byte number.
template <class Number>
void scatter_numbers(MPI_Datatype element) {
    for (std::size_t bytes = 8000; bytes < 140'000; bytes += bytes / 5) {
        const int count = static_cast<int>(bytes / sizeof(Number));
        const std::size_t stride = job.leads() ? 1 : 3;
        MPI_Datatype type;
        MPI_Type_vector(count, 1, static_cast<int>(stride), element, &type);
        MPI_Type_commit(&type);
        std::vector<Number> expected(count * stride), arrived(expected.size());
        for (int at = 0; at < count; ++at) expected[at * stride] = Number(at + count) / Number(7);
        if (job.leads()) {
            receive(nullptr, 0, job.partner());
            MPI_Send(expected.data(), count, element, job.partner(), 1, MPI_COMM_WORLD);
        } else {
            MPI_Request request;
            MPI_Irecv(arrived.data(), 1, type, job.partner(), 1, MPI_COMM_WORLD, &request);
            send(nullptr, 0, job.partner());
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            check(arrived == expected, "%d numbers of %zu bytes arrived wrong", count, sizeof(Number));
        }
        MPI_Type_free(&type);
    }
}

const Case numbers("datatype/numbers_scattered_at_receiver", [] {
    scatter_numbers<double>(MPI_DOUBLE);
    scatter_numbers<std::complex<long double>>(MPI_C_LONG_DOUBLE_COMPLEX);
});

}  // namespace
}  // namespace btl_rdma::test
