#include "test/mpi/parcel.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstring>

namespace btl_rdma::test {
namespace {

constexpr std::byte kClear{0xC3};
constexpr std::size_t kGuardSize = 4096;
constexpr int kWord = 8;
constexpr MPI_Aint kShift = 24;

// From one word of the payload to the next.
MPI_Aint stride_of(Shape shape) {
    if (shape == Shape::kBackwards) return -kWord;
    return shape == Shape::kSpaced || shape == Shape::kVector ? 2 * kWord : kWord;
}

std::size_t first_word_of(Shape shape, std::size_t size) {
    return kGuardSize + (shape == Shape::kBackwards ? size - kWord : 0);
}

MPI_Datatype block(int size, MPI_Aint displacement) {
    MPI_Datatype type;
    MPI_Type_create_hindexed(1, &size, &displacement, MPI_BYTE, &type);
    return type;
}

MPI_Datatype padded_block(int size) {
    MPI_Datatype bare = block(size, 0), type;
    MPI_Type_create_resized(bare, 0, size + kWord, &type);
    MPI_Type_free(&bare);
    return type;
}

}  // namespace

void expect_status(const MPI_Status& status, const Expected& expected) {
    int size = -1, is_cancelled = 0;
    MPI_Get_count(&status, MPI_BYTE, &size);
    MPI_Test_cancelled(&status, &is_cancelled);
    check(status.MPI_SOURCE == expected.source && status.MPI_TAG == expected.tag &&
              size == static_cast<int>(expected.size),
          "found source %d, tag %d and %d bytes in place of %d, %d and %zu", status.MPI_SOURCE,
          status.MPI_TAG, size, expected.source, expected.tag, expected.size);
    check(is_cancelled == 0, "the status says that the receive was cancelled");
}

MPI_Status wait(MPI_Request& request) {
    MPI_Status status;
    MPI_Wait(&request, &status);
    return status;
}

bool is_complete(MPI_Request& request) {
    int answer = 0;
    MPI_Request_get_status(request, &answer, MPI_STATUS_IGNORE);
    return answer != 0;
}

int error_class(int error) {
    MPI_Error_class(error, &error);
    return error;
}

void poll() {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
}

void Parcel::FreeType::operator()(MPI_Datatype* type) const {
    const std::unique_ptr<MPI_Datatype> owner(type);
    MPI_Type_free(type);
}

Parcel::Parcel(std::size_t size, Shape shape)
    : size_(size), shape_(shape), storage_(span(), kClear), view_(storage_.data()) {
    describe(view_);
}

Parcel::Parcel(std::size_t size, Shape shape, std::byte* address, std::byte* view)
    : size_(size), shape_(shape), view_(view) {
    clear();
    describe(address);
}

std::size_t Parcel::span() const { return 2 * kGuardSize + size_ * std::abs(stride_of(shape_)) / kWord; }

void Parcel::describe(std::byte* memory) {
    std::byte* first = memory + first_word_of(shape_, size_);
    const int size = static_cast<int>(size_), words = size / kWord;
    MPI_Datatype type = MPI_DATATYPE_NULL;
    address_ = first;
    switch (shape_) {
        case Shape::kBytes:
            count_ = size;
            return;
        case Shape::kWords:
            count_ = words;
            MPI_Type_contiguous(kWord, MPI_BYTE, &type);
            break;
        case Shape::kShifted:
            address_ = first - kShift;
            type = block(size, kShift);
            break;
        case Shape::kAbsolute:
            address_ = MPI_BOTTOM;
            type = block(size, reinterpret_cast<MPI_Aint>(first));
            break;
        case Shape::kPadded:
            type = padded_block(size);
            break;
        case Shape::kSpaced:
            count_ = words;
            type = padded_block(kWord);
            break;
        case Shape::kVector:
        case Shape::kBackwards:
            MPI_Type_create_hvector(words, kWord, stride_of(shape_), MPI_BYTE, &type);
            break;
    }
    MPI_Type_commit(&type);
    type_.reset(new MPI_Datatype(type));
}

void Parcel::draw(std::byte* image, std::size_t size, std::uint64_t seed) const {
    std::byte* word = image + first_word_of(shape_, size_);
    const MPI_Aint stride = stride_of(shape_);
    if (stride == kWord) return test::fill(word, size, seed);
    std::vector<std::byte> packed(size);
    test::fill(packed.data(), size, seed);
    for (std::size_t at = 0; at < size; at += kWord, word += stride) std::memcpy(word, &packed[at], kWord);
}

void Parcel::fill(std::uint64_t seed) { draw(view_, size_, seed); }

void Parcel::clear() { std::fill_n(view_, span(), kClear); }

void Parcel::send(Send call, int peer, int tag, MPI_Comm comm) const {
    call(address_, count_, type(), peer, tag, comm);
}

MPI_Request Parcel::start(StartSend call, int peer, int tag, MPI_Comm comm) const {
    MPI_Request request;
    call(address_, count_, type(), peer, tag, comm, &request);
    return request;
}

MPI_Status Parcel::receive(int source, int tag, MPI_Comm comm) const {
    MPI_Status status;
    MPI_Recv(address_, count_, type(), source, tag, comm, &status);
    return status;
}

MPI_Request Parcel::start_receive(int source, int tag, MPI_Comm comm) const {
    MPI_Request request;
    MPI_Irecv(address_, count_, type(), source, tag, comm, &request);
    return request;
}

bool Parcel::holds(std::size_t size, std::uint64_t seed) const {
    std::vector<std::byte> image(span(), kClear);
    draw(image.data(), size, seed);
    return std::memcmp(image.data(), view_, image.size()) == 0;
}

void Parcel::expect(std::size_t size, std::uint64_t seed) const {
    check(holds(size, seed),
          "message %" PRIu64 " of %zu bytes is wrong in or around a buffer of %zu, shape %d", seed, size,
          size_, static_cast<int>(shape_));
}

void Parcel::expect(const MPI_Status& status, const Expected& expected) const {
    expect_status(status, expected);
    expect(expected.size, expected.seed);
}

}  // namespace btl_rdma::test
