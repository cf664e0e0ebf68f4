// User-space instructions, for callgrind to count on rank 0. See docs/performance.md.
//   cost exchange WAIT_US [REPLIES]   sends and receives with no waiting counted, then idle progress
//   cost idle                         idle progress, once every other rank has been a busy peer
// Callgrind runs with --instr-atstart=no. The main thread switches its own counting on and off;
// every other thread is counted throughout. Each dump is named "MEASURE REPETITIONS".
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <sys/stat.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>

namespace {

constexpr int kWarmup = 128;
constexpr int kRounds = 256;
constexpr int kIdleCalls = 4096;
// In bytes, besides one MPI_LONG.
constexpr std::array kOtherSizes{0, 4, 16, 24, 48, 100, 1000};
using Payload = std::array<unsigned char, kOtherSizes.back()>;

void require(bool condition, const char* complaint) {
    if (condition) return;
    std::fprintf(stderr, "cost: %s\n", complaint);
    MPI_Abort(MPI_COMM_WORLD, 3);
    std::abort();
}

// A file that grows by a byte with each reply, so that a busy machine cannot make a reply late.
class Replies {
  public:
    explicit Replies(const char* path) : descriptor_(path ? open(path, O_RDWR | O_CREAT, 0600) : -1) {
        require(path == nullptr || descriptor_ >= 0, "cannot open the file of replies");
    }
    void add() const { require(descriptor_ < 0 || write(descriptor_, "r", 1) == 1, "cannot note a reply"); }
    void wait_for(int count) const {
        struct stat file {};
        for (int waited = 0; descriptor_ >= 0 && fstat(descriptor_, &file) == 0 && file.st_size < count;
             ++waited) {
            // btl/openib can hold a completed send back until its next call, which then goes uncounted.
            int found = 0;
            if (waited > 50) MPI_Iprobe(1, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
            usleep(1000);
        }
    }

  private:
    int descriptor_;
};

[[gnu::always_inline]] inline void send(const long& value, int peer) {
    MPI_Send(&value, 1, MPI_LONG, peer, 0, MPI_COMM_WORLD);
}

[[gnu::always_inline]] inline void receive(long& value, int peer) {
    MPI_Recv(&value, 1, MPI_LONG, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void reply() {
    long value = 0;
    receive(value, 0);
    send(value + 1, 0);
}

void warm_up(int peer, int rounds) {
    long value = 0;
    for (int round = 0; round < rounds; ++round) {
        send(value, peer);
        receive(value, peer);
    }
    require(value == rounds, "a wrong value came back");
}

// Sleeps between looks, since many ranks may share a processor.
void nap_until_message(int ranks) {
    for (;;) {
        int arrived = 0;
        for (int look = 0; look < 4 && !arrived; ++look) {
            MPI_Iprobe(0, 0, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE);
        }
        if (arrived) return;
        usleep(ranks * 4000);
    }
}

template <class Function>
Function* open_mpi_function(const char* name) {
    void* const function = dlsym(RTLD_DEFAULT, name);
    require(function != nullptr, "this is not Open MPI");
    return reinterpret_cast<Function*>(function);
}

void start_instrumenting() {
    // As mpi_event_tick_rate=0, which stops a timer's share of the count. btl/openib cannot connect under
    // that.
    open_mpi_function<void(int)>("opal_progress_set_event_poll_rate")(0);
    CALLGRIND_START_INSTRUMENTATION;
    CALLGRIND_TOGGLE_COLLECT;
}

void dump(const std::string& measure, int repetitions) {
    const std::string name = measure + " " + std::to_string(repetitions);
    CALLGRIND_DUMP_STATS_AT(name.c_str());
}

template <class Send, class Wait, class Receive>
[[gnu::always_inline]] inline void count_rounds(const std::string& measure, const Send& send_one,
                                                const Wait& wait, const Receive& receive_one) {
    CALLGRIND_ZERO_STATS;
    for (int round = 0; round < kRounds; ++round) {
        CALLGRIND_TOGGLE_COLLECT;
        send_one();
        CALLGRIND_TOGGLE_COLLECT;
        wait();
        CALLGRIND_TOGGLE_COLLECT;
        receive_one();
        CALLGRIND_TOGGLE_COLLECT;
    }
    dump(measure, kRounds);
}

void count_exchanges(int wait_us, const Replies& replies) {
    int sent = 0;
    const auto wait = [&] {
        replies.wait_for(++sent);
        usleep(wait_us);
    };
    long value = 0;
    count_rounds(
        "exchange", [&] { send(value, 1); }, wait, [&] { receive(value, 1); });
    require(value == kRounds, "a wrong value came back");
    for (const int size : kOtherSizes) {
        Payload bytes{};
        count_rounds(
            "exchange-" + std::to_string(size),
            [&] { MPI_Send(bytes.data(), size, MPI_BYTE, 1, 0, MPI_COMM_WORLD); }, wait,
            [&] { MPI_Recv(bytes.data(), size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); });
        require(size == 0 || bytes.at(size - 1) == kRounds / 2, "a wrong value came back");
    }
}

void count_idle_calls(int peers) {
    auto* const progress = open_mpi_function<void()>("opal_progress");
    usleep(100000);  // for the last acknowledgements
    for (int call = 0; call < kIdleCalls; ++call) progress();
    CALLGRIND_ZERO_STATS;
    CALLGRIND_TOGGLE_COLLECT;
    for (int call = 0; call < kIdleCalls; ++call) progress();
    CALLGRIND_TOGGLE_COLLECT;
    dump("idle-" + std::to_string(peers), kIdleCalls);
}

void exchange(int rank, int wait_us, const Replies& replies) {
    if (rank == 0) {
        warm_up(1, kWarmup / 2);
        start_instrumenting();
        warm_up(1, kWarmup / 2);
        count_exchanges(wait_us, replies);
        return;
    }
    for (int round = 0; round < kWarmup + kRounds; ++round) {
        reply();
        if (round >= kWarmup) replies.add();
    }
    for (const int size : kOtherSizes) {
        for (int round = 0; round < kRounds; ++round) {
            Payload bytes{};
            MPI_Recv(bytes.data(), size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (size > 0) bytes.at(size - 1) += round % 2;
            MPI_Send(bytes.data(), size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
            replies.add();
        }
    }
}

void make_every_peer_busy(int rank, int ranks) {
    if (rank == 0) {
        for (int peer = 1; peer < ranks; ++peer) warm_up(peer, kWarmup);
        start_instrumenting();
        return;
    }
    nap_until_message(ranks);
    for (int round = 0; round < kWarmup; ++round) reply();
}

}  // namespace

int main(int argc, char** argv) {
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const std::string mode = argc > 1 ? argv[1] : "";
    if (mode == "exchange" && argc > 2 && ranks == 2) {
        exchange(rank, std::stoi(argv[2]), Replies(argv[3]));
    } else {
        require(mode == "idle", "usage: cost exchange WAIT_US [REPLIES] on two ranks, or cost idle");
        make_every_peer_busy(rank, ranks);
    }

    long farewell = 0;
    if (rank == 0) {
        count_idle_calls(ranks - 1);
        CALLGRIND_STOP_INSTRUMENTATION;
        for (int peer = 1; peer < ranks; ++peer) send(farewell, peer);
    } else {
        nap_until_message(ranks);
        receive(farewell, 0);
    }
    MPI_Finalize();
}
