// Checked traffic between the transports of several simulated hosts, with no MPI. The fabric makes the
// faults.
#include <getopt.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <charconv>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "btl_rdma/fabric/discovery.hpp"
#include "test/faults/traffic.hpp"

namespace btl_rdma::test {
namespace {

using namespace std::chrono_literals;

constexpr const char* kUsage =
    "usage: schedule [--seed=N] [--ranks=2|3] [--connector=NAME] [--max-connections=N] [--threads]\n"
    "                [--no-direct] [--verbose] [COMMAND]\n"
    "Run it with test/sim/run. The shell command runs once traffic is under way.";

struct Options {
    Cast cast{1, 0, 2};
    TransportSettings transport;
    bool allows_direct_path = true;
    bool is_verbose = false;
    const char* command = nullptr;
};

class BoardRuntime final : public Runtime {
  public:
    BoardRuntime(const Board& board, const Options& options) : board_(board), options_(options) {}

    // The tests read which data path a schedule has had.
    void explain(const std::string& line) override {
        if (options_.is_verbose || line.starts_with("data path")) warn(line);
    }
    void trace(const std::string& line) override {
        if (options_.is_verbose) warn(line);
    }
    void warn(const std::string& line) override {
        const std::chrono::duration<double> time = Clock::now() - start_;
        std::fprintf(stderr, "%.3f rank %u: %s\n", time.count(), options_.cast.rank, line.c_str());
    }
    std::optional<std::vector<std::uint8_t>> fetch_modex(PeerName peer) override {
        const Board::Rank& rank = board_.ranks.at(peer.rank);
        return std::vector(rank.modex.begin(), rank.modex.begin() + rank.modex_bytes);
    }
    void expect_traffic() override {}

  private:
    const Board& board_;
    const Options& options_;
    Clock::time_point start_ = Clock::now();
};

std::uint32_t number_from(std::string_view text) {
    std::uint32_t number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc() || end != text.end()) fail(std::string(text) + " is not a number");
    return number;
}

Options parse_options(int argc, char** argv) {
    const std::array<option, 8> known{{{"seed", required_argument, nullptr, 's'},
                                       {"ranks", required_argument, nullptr, 'r'},
                                       {"connector", required_argument, nullptr, 'c'},
                                       {"max-connections", required_argument, nullptr, 'm'},
                                       {"threads", no_argument, nullptr, 't'},
                                       {"no-direct", no_argument, nullptr, 'n'},
                                       {"verbose", no_argument, nullptr, 'v'},
                                       {}}};
    Options options;
    for (int letter = 0; (letter = getopt_long(argc, argv, "", known.data(), nullptr)) != -1;) {
        if (letter == 's') options.cast.seed = number_from(optarg);
        if (letter == 'r') options.cast.ranks = number_from(optarg);
        if (letter == 'c') options.transport.connect.cpc_include = optarg;
        if (letter == 'm') options.transport.max_connections = number_from(optarg);
        if (letter == 't') options.transport.threading = Threading::kMultiple;
        if (letter == 'n') options.allows_direct_path = false;
        if (letter == 'v') options.is_verbose = true;
        if (letter == '?') fail(kUsage);
    }
    if (options.cast.ranks < 2 || options.cast.ranks > kMostRanks || argc > optind + 1) fail(kUsage);
    options.command = argv[optind];
    // A device's atomics cannot survive a fault.
    options.transport.emulate_atomics = true;
    options.transport.expected_peers = options.cast.ranks;
    return options;
}

void run_rank(Board& board, Options options) {
    const std::uint32_t rank = options.cast.rank;
    options.transport.self = {0, rank};
    options.transport.host = "n" + std::to_string(rank + 1);
    setenv("BTL_RDMA_SIM_HOST", options.transport.host.c_str(), 1);
    BoardRuntime runtime(board, options);
    DiscoverySettings discovery;
    discovery.allows_direct_path = options.allows_direct_path;
    discovery.objection = [&](const Port& port) {
        return connector_objection(options.transport.connect, port, runtime);
    };
    const Fabric fabric = discover(discovery);
    if (fabric.ports.empty()) fail("no port can be used");
    Memory memory(fabric, {.cache = false, .watch_with_userfaultfd = false, .limit = {}});
    Transport transport(fabric, memory, options.transport, runtime);

    const std::vector<std::uint8_t> modex = transport.modex();
    Board::Rank& own = board.ranks.at(rank);
    if (modex.size() > own.modex.size()) fail("the modex entry is too long");
    std::ranges::copy(modex, own.modex.begin());
    own.modex_bytes = modex.size();
    for (++board.ready; board.ready < options.cast.ranks;) std::this_thread::sleep_for(1ms);
    run_traffic(transport, memory, board, options.cast);
}

template <class Work>
void start_process(const Work& work) {
    const pid_t child = fork();
    if (child < 0) fail("cannot fork");
    if (child > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
        work();
    } catch (const std::exception& error) {
        fail(error.what());
    }
    std::exit(0);
}

void run_command(Board& board, const char* command) {
    while (!board.is_under_way) std::this_thread::sleep_for(1ms);
    if (std::system(command) != 0) fail(std::string(command) + " failed");
    --board.events_pending;
}

int run_schedule(Options options) {
    void* shared = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) fail("cannot map the board");
    Board& board = *new (shared) Board{};
    if (options.command != nullptr) {
        ++board.events_pending;
        start_process([&] { run_command(board, options.command); });
    }
    for (; options.cast.rank < options.cast.ranks; ++options.cast.rank) {
        start_process([&] { run_rank(board, options); });
    }
    for (int status = 0; wait(&status) > 0;) {
        if (status != 0) fail("a process ended with wait status " + std::to_string(status));
    }
    std::printf("%s recoveries\n", std::to_string(board.recoveries).c_str());
    return 0;
}

}  // namespace
}  // namespace btl_rdma::test

int main(int argc, char** argv) {
    return btl_rdma::test::run_schedule(btl_rdma::test::parse_options(argc, argv));
}
