// Messages whose every byte is checked.
#include <algorithm>
#include <cstring>
#include <utility>

#include "test/mpi/harness.hpp"
#include "tools/accept/workload/pattern.hpp"

namespace btl_rdma::test {
namespace {

constexpr int kTag = 7;
constexpr std::size_t kGuardSize = 64;
constexpr std::byte kGuard{0xA5};

void check_length(const MPI_Status& status, std::size_t size) {
    int count = -1;
    MPI_Get_count(&status, MPI_BYTE, &count);
    check(count == static_cast<int>(size), "received %d bytes in place of %zu", count, size);
}

}  // namespace

void fill(std::byte* data, std::size_t size, std::uint64_t seed) { workload::fill({data, size}, seed); }

void verify(const std::byte* data, std::size_t size, std::uint64_t seed) {
    const std::size_t at = workload::first_wrong_byte({data, size}, seed);
    check(at == size, "message %llu of %zu bytes is wrong from byte %zu",
          static_cast<unsigned long long>(seed), size, at);
}

void send(const std::byte* data, std::size_t size, int peer) {
    MPI_Send(data, static_cast<int>(size), MPI_BYTE, peer, kTag, MPI_COMM_WORLD);
}

void receive(std::byte* data, std::size_t size, int peer) {
    MPI_Status status;
    MPI_Recv(data, static_cast<int>(size), MPI_BYTE, peer, kTag, MPI_COMM_WORLD, &status);
    check_length(status, size);
}

Message::Message(std::size_t size, std::uint64_t seed, std::size_t misalignment)
    : size_(size),
      seed_(seed),
      offset_(kGuardSize + misalignment),
      storage_(offset_ + size + kGuardSize, kGuard) {}

void Message::send(int peer) {
    fill(data(), size_, seed_);
    test::send(data(), size_, peer);
    // The buffer is the program's again, so a transport that still reads it must be caught.
    std::memset(data(), 0, size_);
}

MPI_Request Message::start_send(int peer) {
    fill(data(), size_, seed_);
    MPI_Request request;
    MPI_Isend(data(), count(), MPI_BYTE, peer, kTag, MPI_COMM_WORLD, &request);
    return request;
}

MPI_Request Message::start_synchronous_send(int peer) {
    fill(data(), size_, seed_);
    MPI_Request request;
    MPI_Issend(data(), count(), MPI_BYTE, peer, kTag, MPI_COMM_WORLD, &request);
    return request;
}

void Message::receive(int peer) {
    MPI_Status status;
    MPI_Recv(data(), count(), MPI_BYTE, peer, kTag, MPI_COMM_WORLD, &status);
    verify_received(status);
}

MPI_Request Message::start_receive(int peer) {
    MPI_Request request;
    MPI_Irecv(data(), count(), MPI_BYTE, peer, kTag, MPI_COMM_WORLD, &request);
    return request;
}

void Message::finish_receive(MPI_Request& request) {
    MPI_Status status;
    MPI_Wait(&request, &status);
    verify_received(status);
}

void Message::verify_received(const MPI_Status& status) {
    check_length(status, size_);
    verify(data(), size_, seed_);
    const auto is_guard = [](std::byte value) { return value == kGuard; };
    check(std::all_of(storage_.data(), data(), is_guard) &&
              std::all_of(data() + size_, data() + size_ + kGuardSize, is_guard),
          "a message of %zu bytes was written outside its buffer", size_);
}

void Batch::send(Message message, int peer) {
    sends_.push_back(sent_.emplace_back(std::move(message)).start_send(peer));
}

void Batch::receive(Message message, int peer) {
    receives_.push_back(received_.emplace_back(std::move(message)).start_receive(peer));
}

void Batch::finish_oldest_receive() {
    received_[verified_].finish_receive(receives_[verified_]);
    ++verified_;
}

void Batch::finish() {
    while (verified_ < received_.size()) finish_oldest_receive();
    for (MPI_Request& request : sends_) MPI_Wait(&request, MPI_STATUS_IGNORE);
    *this = {};
}

void exchange(int peer, std::size_t size, std::uint64_t seed) {
    const auto seed_from = [seed](int sender) { return seed * job.size + sender; };
    Batch batch;
    batch.send({size, seed_from(job.rank)}, peer);
    batch.receive({size, seed_from(peer)}, peer);
    batch.finish();
}

void ping_pong(int rounds, std::size_t size) {
    for (int step = 0; step < 2 * rounds; ++step) {
        Message message(size, step);
        job.leads() == (step % 2 == 0) ? message.send(job.partner()) : message.receive(job.partner());
    }
}

}  // namespace btl_rdma::test
