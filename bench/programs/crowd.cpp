// crowd PEERS
// One transport, the hub, connects to many, which other processes hold a few hundred each. No MPI is
// involved. Prints what the peers cost the hub. Under callgrind it also counts one message and its reply.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <valgrind/callgrind.h>

#include <csignal>
#include <cstdio>
#include <deque>
#include <fstream>
#include <thread>

#include "btl_rdma/base/json.hpp"
#include "btl_rdma/fabric/discovery.hpp"
#include "btl_rdma/transport/transport.hpp"

namespace btl_rdma::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t kMostPeers = 10000, kPeersInAProcess = 250;
constexpr int kRounds = 256;
constexpr auto kMode = Threading::kSingle;

// In memory that all processes share. Rank 0 is the hub, and rank 1 echoes.
struct Board {
    struct Entry {
        std::size_t size;
        std::array<std::uint8_t, 512> modex;
    };
    std::atomic<std::uint32_t> ready, greeted, echoes;
    std::atomic<bool> is_over;
    std::array<Entry, kMostPeers + 1> ranks;
};

class Process final : public Runtime {
  public:
    explicit Process(int board_file)
        : board(*static_cast<Board*>(
              mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, board_file, 0))),
          fabric_(discover({})),
          memory(fabric_, {.cache = false, .watch_with_userfaultfd = false, .limit = {}}) {
        if (fabric_.ports.empty()) throw Error("there is no usable port");
    }

    Transport& add_rank(std::uint32_t rank, std::uint32_t peers) {
        TransportSettings settings;
        settings.self = {0, rank};
        settings.host = "crowd";
        settings.expected_peers = peers;
        // The rest would interrupt all processors whenever their service threads wake.
        settings.threading = rank <= 1 ? kMode : Threading::kMultiple;
        Transport& transport = transports.emplace_back(fabric_, memory, settings, *this);
        const std::vector<std::uint8_t> modex = transport.modex();
        Board::Entry& entry = board.ranks.at(rank);
        entry.size = std::min(modex.size(), entry.modex.size());
        std::copy_n(modex.begin(), entry.size, entry.modex.begin());
        ++board.ready;
        return transport;
    }

    void explain(const std::string& /*line*/) override {}
    void trace(const std::string& /*line*/) override {}
    void warn(const std::string& line) override {
        // At the end, the peers vanish without a farewell.
        if (!board.is_over) std::fprintf(stderr, "crowd: %s\n", line.c_str());
    }
    void expect_traffic() override {}
    std::optional<std::vector<std::uint8_t>> fetch_modex(PeerName peer) override {
        const Board::Entry& entry = board.ranks.at(peer.rank);
        return std::vector(entry.modex.begin(), entry.modex.begin() + entry.size);
    }

    Board& board;

  private:
    Fabric fabric_;

  public:
    Memory memory;
    std::deque<Transport> transports;
};

struct Events {
    static inline std::uint32_t sent = 0;
    static inline std::uint64_t value = 0;

    static void on_message(Peer& /*peer*/, std::uint8_t /*tag*/, Bytes bytes) {
        value = read_as<std::uint64_t>(bytes.data());
    }
    static void on_message(Peer& peer, std::uint8_t tag, Pieces pieces) {
        on_message(peer, tag, pieces.front());
    }
    static void on_sent(Outgoing& /*outgoing*/) { ++sent; }
    static void on_transferred(Transfer& /*transfer*/) {}
    static void on_peer_failed(Peer& /*peer*/) { _exit(1); }
};

template <class Condition>
void poll_until(Transport& transport, const Condition& holds) {
    while (!holds()) {
        if (transport.progress<kMode, Events>() == 0) std::this_thread::sleep_for(1ms);
    }
}

// On a real driver, all run on one host.
Peer& add_peer(Transport& transport, std::uint32_t rank) {
    for (const bool same_host : {false, true}) {
        if (Peer* peer = transport.add_peer({0, rank}, same_host)) return *peer;
    }
    throw Error("a peer cannot be reached");
}

void send(Transport& transport, Peer& peer, std::uint64_t value) {
    const Message message{bytes_of(value), {}, 0};
    if (transport.send_fast<kMode>(peer, message)) return;
    poll_until(transport, [&] { return transport.send<kMode>(peer, message, nullptr); });
}

// A greeting is the receiver's rank; any higher value asks for the next.
[[noreturn]] void hold_peers(int board_file, std::uint32_t first, std::uint32_t end) {
    Process process(board_file);
    for (std::uint32_t rank = first; rank < end; ++rank) process.add_rank(rank, 1);
    std::vector<bool> is_greeted(end - first);
    for (; !process.board.is_over; std::this_thread::sleep_for(first == 1 ? 1ms : 100ms)) {
        for (std::uint32_t rank = first; rank < end; ++rank) {
            Transport& transport = process.transports[rank - first];
            if (rank != 1 && is_greeted[rank - first]) continue;
            Events::value = 0;
            rank == 1 ? transport.progress<kMode, Events>()
                      : transport.progress<Threading::kMultiple, Events>();
            if (Events::value == rank) {
                is_greeted[rank - first] = true;
                ++process.board.greeted;
            } else if (Events::value != 0) {
                send(transport, add_peer(transport, 0), Events::value + 1);
                ++process.board.echoes;
            }
        }
    }
    _exit(0);
}

// By exec, which leaves callgrind behind.
void start_peers(char* program, int board_file, std::uint32_t peers) {
    for (std::uint32_t first = 1; first <= peers; first += kPeersInAProcess) {
        if (fork() != 0) continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setenv("BTL_RDMA_SIM_HOST", "n2", 1);
        execl(program, program, std::to_string(board_file).c_str(), std::to_string(first).c_str(),
              std::to_string(std::min(first + kPeersInAProcess, peers + 1)).c_str(), nullptr);
        _exit(1);
    }
}

struct Usage {
    explicit Usage(const Memory& memory) : pinned(static_cast<double>(memory.counters().pinned_bytes)) {
        const struct mallinfo2 blocks = mallinfo2();
        heap = static_cast<double>(blocks.uordblks + blocks.hblkhd);
        timespec time{};
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
        seconds = static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
        std::ifstream maps("/proc/self/maps");
        for (std::string line; std::getline(maps, line);) {
            if (line.find("/dev/infiniband/uverbs") == std::string::npos) continue;
            provider += static_cast<double>(std::stoul(line.substr(line.find('-') + 1), nullptr, 16) -
                                            std::stoul(line, nullptr, 16));
        }
    }
    double pinned, heap = 0, seconds = 0, provider = 0;
};

void count_exchanges(Transport& hub, Peer& peer, const Board& board) {
    for (std::uint32_t round = 1; round <= 2 * kRounds; ++round) {
        if (round == kRounds / 2) CALLGRIND_START_INSTRUMENTATION;
        if (round == kRounds + 1) CALLGRIND_ZERO_STATS;
        CALLGRIND_TOGGLE_COLLECT;
        send(hub, peer, 2 * round);
        CALLGRIND_TOGGLE_COLLECT;
        while (board.echoes < round) std::this_thread::sleep_for(1ms);
        CALLGRIND_TOGGLE_COLLECT;
        poll_until(hub, [round] { return Events::value == 2 * round + 1; });
        CALLGRIND_TOGGLE_COLLECT;
    }
    CALLGRIND_DUMP_STATS_AT(("exchange " + std::to_string(kRounds)).c_str());
}

void run_hub(int board_file, std::uint32_t count) {
    Process process(board_file);
    Transport& hub = process.add_rank(0, count);
    while (process.board.ready <= count) std::this_thread::sleep_for(50ms);
    std::vector<Peer*> peers(count);
    std::vector<std::pair<std::uint64_t, Outgoing>> greetings(count);

    const Usage at_start(process.memory);
    for (std::uint32_t rank = 1; rank <= count; ++rank) peers[rank - 1] = &add_peer(hub, rank);
    const Usage added(process.memory);
    for (std::uint32_t rank = 1; rank <= count; ++rank) {
        auto& [value, outgoing] = greetings[rank - 1];
        outgoing.message.head = bytes_of(value = rank);
        if (hub.send<kMode>(*peers[rank - 1], outgoing.message, &outgoing)) ++Events::sent;
    }
    poll_until(hub, [&] { return Events::sent == count; });
    const Usage connected(process.memory);
    poll_until(hub,
               [&, end = Clock::now() + 3s] { return process.board.greeted == count && Clock::now() > end; });
    const Usage idle(process.memory);
    count_exchanges(hub, *peers.front(), process.board);

    const auto each = [count](double total) { return std::llround(total / count); };
    Json json = Json::object();
    json.set("pinned_KiB_at_start", std::llround(at_start.pinned / 1024))
        .set("bytes_per_added_peer", each(added.heap - at_start.heap));
    json.set("bytes_per_idle_peer", each(idle.heap + idle.pinned - at_start.heap - at_start.pinned));
    json.set("of_which_pinned", each(idle.pinned - at_start.pinned))
        .set("provider_bytes_per_peer", each(idle.provider - at_start.provider));
    std::puts(json.set("processor_seconds_to_connect", connected.seconds - at_start.seconds).text().c_str());
    std::fflush(stdout);
    process.board.is_over = true;
    while (wait(nullptr) > 0) {
    }
}

}  // namespace
}  // namespace btl_rdma::bench

int main(int argc, char** argv) try {
    using namespace btl_rdma::bench;
    if (argc == 4) hold_peers(std::stoi(argv[1]), std::stoi(argv[2]), std::stoi(argv[3]));
    const std::uint32_t peers = argc == 2 ? std::stoi(argv[1]) : 0;
    if (peers < 1 || peers > kMostPeers) throw btl_rdma::Error("usage: crowd PEERS, from 1 to 10000");
    const int board_file = memfd_create("board", 0);
    btl_rdma::check(ftruncate(board_file, sizeof(Board)), "making the board");
    start_peers(argv[0], board_file, peers);
    run_hub(board_file, peers);
} catch (const std::exception& error) {
    std::fprintf(stderr, "crowd: %s\n", error.what());
    return 1;
}
