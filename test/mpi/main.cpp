// Runs named cases in one MPI job. Rank 0 prints "ok NAME" or "not ok NAME" for each.
#include <fnmatch.h>
#include <getopt.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string_view>

#include "test/mpi/harness.hpp"

namespace btl_rdma::test {

Job job;

namespace {

constexpr int kFailuresShown = 5;
constexpr const char* kUsage =
    "usage: cases [--list] [--full] [--control] [--write] [--next-wire-version]\n"
    "             [--funneled | --threads] [--signals DIR] [--limit SECONDS] PATTERN...\n";

const char* running = "MPI_Init";
int cases_begun = 0;
std::atomic<int> failures = 0;
unsigned time_limit = 120;
bool list_only = false;
int thread_level = MPI_THREAD_SINGLE;

std::vector<const Case*>& all_cases() {
    static std::vector<const Case*> cases;
    return cases;
}

[[noreturn]] void refuse(const std::string& reason) {
    std::fprintf(stderr, "cases: %s\n%s", reason.c_str(), kUsage);
    std::exit(2);
}

double positive(const char* text) {
    char* end = nullptr;
    const double value = std::strtod(text, &end);
    if (*end != '\0' || !(value > 0 && value < 1e6)) refuse(std::string(text) + " is not a time in seconds");
    return value;
}

void parse_options(int argc, char** argv) {
    const std::array<option, 10> options{{{"list", no_argument, nullptr, 'l'},
                                          {"full", no_argument, nullptr, 'f'},
                                          {"control", no_argument, nullptr, 'c'},
                                          {"write", no_argument, nullptr, 'w'},
                                          {"next-wire-version", no_argument, nullptr, 'n'},
                                          {"funneled", no_argument, nullptr, 'u'},
                                          {"threads", no_argument, nullptr, 'm'},
                                          {"signals", required_argument, nullptr, 's'},
                                          {"limit", required_argument, nullptr, 't'},
                                          {}}};
    for (int letter = 0; (letter = getopt_long(argc, argv, "", options.data(), nullptr)) != -1;) {
        if (letter == 'l') list_only = true;
        if (letter == 'f') job.full = true;
        if (letter == 'c') job.control = true;
        if (letter == 'w') job.by_write = true;
        if (letter == 'n') job.next_wire_version = true;
        if (letter == 'u') thread_level = MPI_THREAD_FUNNELED;
        if (letter == 'm') thread_level = MPI_THREAD_MULTIPLE;
        if (letter == 's') job.signals = optarg;
        if (letter == 't') time_limit = std::max(1U, static_cast<unsigned>(positive(optarg)));
        if (letter == '?') refuse("unknown option");
    }
    if (optind == argc) refuse("no case named");
    job.threads = thread_level == MPI_THREAD_MULTIPLE;
    const char* pml = std::getenv("OMPI_MCA_pml");
    job.own_pml = pml != nullptr && pml == std::string_view("rdma");
}

bool in_group(const Case& test, std::string_view group) {
    return std::string_view(test.name).starts_with(group);
}

std::vector<const Case*> select_cases(char** patterns) {
    std::vector<const Case*> selected;
    for (; *patterns != nullptr; ++patterns) {
        const std::size_t before = selected.size();
        for (const Case* test : all_cases()) {
            if (fnmatch(*patterns, test->name, 0) == 0) selected.push_back(test);
        }
        if (selected.size() == before) refuse(std::string("no case matches ") + *patterns);
    }
    return selected;
}

void check_placement(const std::vector<const Case*>& selected) {
    for (const Case* test : selected) {
        const std::string name = test->name;
        if (in_group(*test, "first/") && test != selected.front()) refuse(name + " must open its job");
        if (in_group(*test, "last/") && test != selected.back()) refuse(name + " must close its job");
        if (job.size < test->min_ranks || (test->min_ranks > 1 && job.size % 2 != 0)) {
            refuse(name + " needs an even number of ranks, at least " + std::to_string(test->min_ranks));
        }
    }
}

void on_time_limit(int /*signal*/) {
    for (const char* text : {"# time limit reached in ", running, "\n"}) {
        if (write(STDERR_FILENO, text, std::strlen(text)) < 0) break;
    }
    _exit(3);
}

void enter(const char* stage) {
    running = stage;
    alarm(time_limit);
}

// MPI_Wtime may not be called after MPI_Finalize.
double now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

std::string signal_file(int rank) {
    if (job.signals.empty()) refuse(std::string(running) + " needs --signals");
    return job.signals + "/" + std::to_string(cases_begun) + "." + std::to_string(rank);
}

void finalize() {
    enter("MPI_Finalize");
    stop_tool_interface();
    MPI_Finalize();
}

bool run(const Case& test) {
    enter(test.name);
    ++cases_begun;
    failures = 0;
    const double start = now();
    if (test.min_ranks == 1) {
        test.body();
    } else {
        // A first case may be sent to before it can look, so it counts from zero.
        const auto traffic = [] { return read_counter("messages_sent") + read_counter("messages_received"); };
        const std::uint64_t before = in_group(test, "first/") ? 0 : traffic();
        test.body();
        check(job.control || in_group(test, "last/") || traffic() > before, "the plugin carried no message");
    }

    int failures_of_all = failures;
    if (in_group(test, "last/")) {
        finalize();
    } else {
        MPI_Allreduce(MPI_IN_PLACE, &failures_of_all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    const bool passed = failures == 0 && failures_of_all == 0;
    if (job.rank == 0) std::printf("%s %s # %.1f s\n", passed ? "ok" : "not ok", test.name, now() - start);
    std::fflush(stdout);
    return passed;
}

int run_job(int argc, char** argv) {
    parse_options(argc, argv);
    const std::vector<const Case*> selected = select_cases(argv + optind);
    if (list_only) {
        for (const Case* test : selected) std::puts(test->name);
        return 0;
    }

    std::signal(SIGALRM, on_time_limit);
    enter("MPI_Init");
    int level = MPI_THREAD_SINGLE;
    MPI_Init_thread(nullptr, nullptr, thread_level, &level);
    start_tool_interface();
    MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &job.size);
    check_placement(selected);

    bool passed = true;
    for (const Case* test : selected) passed = run(*test) && passed;
    if (!in_group(*selected.back(), "last/")) finalize();
    return passed ? 0 : 1;
}

}  // namespace

Case::Case(const char* name, void (*body)(), int min_ranks) : name(name), body(body), min_ranks(min_ranks) {
    all_cases().push_back(this);
}

void check(bool holds, const char* format, ...) {
    if (holds || ++failures > kFailuresShown) return;
    std::array<char, 512> text{};
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(text.data(), text.size(), format, arguments);
    va_end(arguments);
    std::fprintf(stderr, "# %s, rank %d: %s\n", running, job.rank, text.data());
}

void require(bool holds, const char* what) {
    if (holds) return;
    std::fprintf(stderr, "# %s, rank %d: %s failed: %s\n", running, job.rank, what, std::strerror(errno));
    _exit(3);
}

void sleep_outside_mpi(double seconds) {
    for (const double end = now() + seconds; now() < end;) usleep(5'000);
}

void give_signal() { require(mkdir(signal_file(job.rank).c_str(), 0700) == 0, "giving a signal"); }

bool has_signal(int rank) { return access(signal_file(rank).c_str(), F_OK) == 0; }

void await_signal_outside_mpi(int rank) {
    while (!has_signal(rank)) usleep(20'000);
}

}  // namespace btl_rdma::test

int main(int argc, char** argv) { return btl_rdma::test::run_job(argc, argv); }
