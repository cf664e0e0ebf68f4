#include <sys/mman.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <latch>
#include <thread>
#include <vector>

#include "bench/programs/measures.hpp"

namespace btl_rdma::bench {
namespace {

enum Tag { kPingTag, kStreamTag, kSignalTag };
constexpr int kLargestWindow = 1024;
constexpr int kThreads = 4;

std::array<MPI_Comm, kThreads> duplicate(MPI_Comm communicator) {
    std::array<MPI_Comm, kThreads> copies{};
    for (MPI_Comm& copy : copies) MPI_Comm_dup(communicator, &copy);
    return copies;
}

void signal_leader(const Pair& pair) {
    if (pair.leads) {
        MPI_Recv(nullptr, 0, MPI_CHAR, pair.other, kSignalTag, pair.communicator, MPI_STATUS_IGNORE);
    } else {
        MPI_Send(nullptr, 0, MPI_CHAR, pair.other, kSignalTag, pair.communicator);
    }
}

}  // namespace

void require(bool condition, const char* complaint) {
    if (condition) return;
    std::fprintf(stderr, "turns: %s\n", complaint);
    MPI_Abort(MPI_COMM_WORLD, 3);
}

void meet(const Pair& pair) {
    signal_leader({!pair.leads, pair.other, pair.communicator});
    signal_leader(pair);
}

double ping_pong(const Pair& pair, char* buffer, int size, int rounds) {
    char& last = buffer[size - 1];
    const double start = MPI_Wtime();
    for (int round = 0; round < rounds; ++round) {
        if (pair.leads) {
            last = static_cast<char>(round);
            MPI_Send(buffer, size, MPI_CHAR, pair.other, kPingTag, pair.communicator);
        }
        MPI_Recv(buffer, size, MPI_CHAR, pair.other, kPingTag, pair.communicator, MPI_STATUS_IGNORE);
        require(last == static_cast<char>(round + pair.leads), "a wrong byte arrived");
        if (!pair.leads) {
            ++last;
            MPI_Send(buffer, size, MPI_CHAR, pair.other, kPingTag, pair.communicator);
        }
    }
    return (MPI_Wtime() - start) / rounds / 2;
}

double stream(const Pair& pair, char* buffer, int size, int window, int rounds) {
    require(window <= kLargestWindow, "the window is too large");
    std::array<MPI_Request, kLargestWindow> requests;
    const auto part = [&](int index) { return buffer + static_cast<std::size_t>(index) * size; };
    // So that an earlier turn's payloads cannot pass the check.
    for (int index = 0; index < window; ++index) part(index)[size - 1] = static_cast<char>(index - 1);
    const double start = MPI_Wtime();
    for (int round = 0; round < rounds; ++round) {
        for (int index = 0; index < window; ++index) {
            MPI_Request* request = &requests[index];
            if (pair.leads) {
                part(index)[size - 1] = static_cast<char>(round + index);
                MPI_Isend(part(index), size, MPI_CHAR, pair.other, kStreamTag, pair.communicator, request);
            } else {
                MPI_Irecv(part(index), size, MPI_CHAR, pair.other, kStreamTag, pair.communicator, request);
            }
        }
        MPI_Waitall(window, requests.data(), MPI_STATUSES_IGNORE);
        for (int index = 0; index < window; ++index) {
            require(part(index)[size - 1] == static_cast<char>(round + index), "a wrong byte arrived");
        }
        signal_leader(pair);
    }
    return (MPI_Wtime() - start) / rounds / window;
}

double stream_fresh(const Pair& pair, int size, int window, int rounds) {
    const std::size_t bytes = static_cast<std::size_t>(size) * window;
    double sum = 0;
    for (int round = 0; round < rounds; ++round) {
        void* buffer = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        require(buffer != MAP_FAILED, "out of memory");
        std::memset(buffer, 1, bytes);  // page faults are not the transport's cost
        meet(pair);
        sum += stream(pair, static_cast<char*>(buffer), size, window, 1);
        munmap(buffer, bytes);
    }
    return sum / rounds;
}

double stream_in_threads(const Pair& pair, int size, int window, int rounds) {
    static const std::array<MPI_Comm, kThreads> communicators = duplicate(pair.communicator);
    std::latch ready(kThreads);
    std::latch go(1);
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (MPI_Comm communicator : communicators) {
        threads.emplace_back([&, communicator] {
            std::vector<char> buffer(static_cast<std::size_t>(size) * window);
            ready.count_down();
            go.wait();
            stream({pair.leads, pair.other, communicator}, buffer.data(), size, window, rounds);
        });
    }
    ready.wait();
    meet(pair);
    const double start = MPI_Wtime();
    go.count_down();
    threads.clear();
    return (MPI_Wtime() - start) / rounds / window / kThreads;
}

}  // namespace btl_rdma::bench
