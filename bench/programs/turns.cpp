// turns HOST PORT [threads]
// A long-lived job that sleeps between turns, so that several stacks can be measured in alternation.
// Every rank connects to the harness at that TCP port, and reads lines until it hangs up:
//   LEADER FOLLOWER MEASURE...     a turn for these two ranks; a MEASURE is KIND:SIZE:WINDOW:ROUNDS
// Each rank names itself once, and "done" after its turn. The leader adds MEASURE=SECONDS for each.
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <map>
#include <sstream>
#include <string>

#include "bench/programs/measures.hpp"

namespace btl_rdma::bench {
namespace {

constexpr std::size_t kBufferBytes = 8 << 20;

struct Measure {
    std::string kind;
    int size = 0;
    int window = 0;
    int rounds = 0;
};

Measure parse(std::string word) {
    std::replace(word.begin(), word.end(), ':', ' ');
    std::istringstream fields(word);
    Measure measure;
    fields >> measure.kind >> measure.size >> measure.window >> measure.rounds;
    require(fields && measure.size > 0 && measure.window > 0 && measure.rounds > 0,
            "a measure is KIND:SIZE:WINDOW:ROUNDS, with positive numbers");
    require(static_cast<std::size_t>(measure.size) * measure.window <= kBufferBytes, "a window holds 8 MiB");
    return measure;
}

double take(const Measure& measure, const Pair& pair, char* buffer) {
    static const std::map<std::string, Access> accesses{{"put", Access::kPut},
                                                        {"get", Access::kGet},
                                                        {"fetch-add", Access::kFetchAdd},
                                                        {"compare-swap", Access::kCompareSwap}};
    const auto& [kind, size, window, rounds] = measure;
    if (accesses.contains(kind)) return access_window(pair, accesses.at(kind), rounds);
    if (kind == "fresh") return stream_fresh(pair, size, window, rounds);
    if (kind == "threads") return stream_in_threads(pair, size, window, rounds);
    if (kind == "first") {
        if (pair.leads) usleep(150000);  // no message may tell that the follower is waiting
        return 2 * ping_pong(pair, buffer, size, 1);
    }
    require(kind == "latency" || kind == "stream", "no such kind of measure");
    meet(pair);
    return kind == "latency" ? ping_pong(pair, buffer, size, rounds)
                             : stream(pair, buffer, size, window, rounds);
}

// Some stacks finish a send or an acknowledgement only in a later call.
void linger() {
    const double end = MPI_Wtime() + 0.01;
    int arrived = 0;
    while (MPI_Wtime() < end) MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE);
}

// As standard input and output.
void call_harness(const char* host, const char* port) {
    addrinfo wanted{};
    wanted.ai_family = AF_INET;
    wanted.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    const int line = socket(AF_INET, SOCK_STREAM, 0);
    require(getaddrinfo(host, port, &wanted, &found) == 0 &&
                connect(line, found->ai_addr, found->ai_addrlen) == 0,
            "cannot reach the harness");
    freeaddrinfo(found);
    dup2(line, STDIN_FILENO);
    dup2(line, STDOUT_FILENO);
}

void take_turn(const std::string& line, int rank, char* buffer) {
    std::istringstream words(line);
    int leader = 0;
    int follower = 0;
    require(words >> leader >> follower && leader != follower, "a turn begins with two ranks");
    if (rank != leader && rank != follower) return;
    const Pair pair{rank == leader, leader + follower - rank};
    std::ostringstream report;
    report << "done";
    for (std::string word; words >> word;) {
        const double seconds = take(parse(word), pair, buffer);
        if (pair.leads) report << ' ' << word << '=' << seconds;
    }
    linger();
    report << '\n';
    std::cout << report.str() << std::flush;
}

}  // namespace
}  // namespace btl_rdma::bench

int main(int argc, char** argv) {
    using namespace btl_rdma::bench;
    const int wanted =
        argc > 3 && std::string(argv[3]) == "threads" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided = 0;
    int rank = 0;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    require(provided >= wanted, "this stack has no MPI_THREAD_MULTIPLE");
    static char* const buffer = static_cast<char*>(std::calloc(1, kBufferBytes));
    require(buffer != nullptr, "out of memory");
    require(argc > 2, "usage: turns HOST PORT [threads]");
    call_harness(argv[1], argv[2]);
    std::cout << "rank " << rank << '\n' << std::flush;
    for (std::string line; std::getline(std::cin, line);) take_turn(line, rank, buffer);
    free_window();
    MPI_Finalize();
}
