// The buffer of a message in any datatype. Each check covers its gaps and the bytes around it too.
#pragma once

#include <array>
#include <memory>

#include "test/mpi/harness.hpp"

namespace btl_rdma::test {

enum class Shape {
    kBytes,
    kWords,      // a derived type with no gap
    kShifted,    // one block, which begins behind the buffer's address
    kAbsolute,   // one block, relative to MPI_BOTTOM
    kPadded,     // one block, in a type with a larger extent
    kSpaced,     // many elements, each of which is one block with a larger extent
    kVector,     // one element with gaps
    kBackwards,  // no gap, but the last word comes first
};
inline constexpr std::array kShapes{Shape::kBytes,  Shape::kWords,  Shape::kShifted, Shape::kAbsolute,
                                    Shape::kPadded, Shape::kSpaced, Shape::kVector,  Shape::kBackwards};
inline constexpr std::array kDenseAndSparse{Shape::kBytes, Shape::kVector};

// Empty, inline, one fragment, several fragments, and a rendezvous.
inline constexpr std::array<std::size_t, 6> kSizesOfEachProtocol{0,      8,      1000,
                                                                 12'000, 40'000, kRendezvousSize + 8};

// What a receive or a probe should find.
struct Expected {
    int source, tag;
    std::size_t size;
    std::uint64_t seed;
};
void expect_status(const MPI_Status& status, const Expected& expected);

MPI_Status wait(MPI_Request& request);
bool is_complete(MPI_Request& request);
int error_class(int error);
// Lets MPI make progress, and takes no message.
void poll();

class Parcel {
  public:
    using Send = decltype(&MPI_Send);
    using StartSend = decltype(&MPI_Isend);

    // Only kBytes takes a size that is no multiple of 8.
    explicit Parcel(std::size_t size, Shape shape = Shape::kBytes);
    // In other memory, which MPI knows as `address` and the test reaches through `view`.
    Parcel(std::size_t size, Shape shape, std::byte* address, std::byte* view);

    void* address() const { return address_; }
    int count() const { return count_; }
    MPI_Datatype type() const { return type_ ? *type_ : MPI_BYTE; }
    std::size_t size() const { return size_; }
    void free_type() { type_.reset(); }

    void fill(std::uint64_t seed);
    void clear();

    void send(Send call, int peer, int tag, MPI_Comm comm) const;
    MPI_Request start(StartSend call, int peer, int tag, MPI_Comm comm) const;
    MPI_Status receive(int source, int tag, MPI_Comm comm) const;
    MPI_Request start_receive(int source, int tag, MPI_Comm comm) const;

    // Whether it has the first `size` bytes of that payload, and is otherwise clear.
    bool holds(std::size_t size, std::uint64_t seed) const;
    void expect(std::size_t size, std::uint64_t seed) const;
    void expect(const MPI_Status& status, const Expected& expected) const;

  private:
    struct FreeType {
        void operator()(MPI_Datatype* type) const;
    };

    std::size_t span() const;
    void describe(std::byte* memory);
    void draw(std::byte* image, std::size_t size, std::uint64_t seed) const;

    std::size_t size_;
    Shape shape_;
    std::vector<std::byte> storage_;
    std::byte* view_;
    void* address_ = nullptr;
    int count_ = 1;
    std::unique_ptr<MPI_Datatype, FreeType> type_;
};

}  // namespace btl_rdma::test
