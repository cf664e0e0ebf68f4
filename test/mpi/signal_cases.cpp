// What a program does with its signals, and what it must then see of them: nothing that the plugin causes.
#include <infiniband/verbs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "test/mpi/harness.hpp"
#include "tools/accept/workload/next_definition.hpp"

namespace btl_rdma::test {
namespace {

std::atomic<bool> expects_pipe_signal{false};

void on_signal(int number) {
    if (number == SIGPIPE && expects_pipe_signal.exchange(false)) return;
    constexpr std::string_view kText = "# the program's handler ran\n";
    _exit(write(STDERR_FILENO, kText.data(), kText.size()) > 0 ? 128 + number : 3);
}

// Every signal that a library might borrow. The harness has SIGALRM, and the launcher needs the others.
std::vector<int> spare_signals() {
    std::vector<int> numbers{SIGURG, SIGPIPE, SIGUSR1, SIGUSR2, SIGIO, SIGWINCH, SIGPROF, SIGVTALRM, SIGPWR};
    for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) numbers.push_back(number);
    return numbers;
}

void handle_all() {
    struct sigaction action {};
    action.sa_handler = on_signal;
    action.sa_flags = SA_RESTART;
    for (const int number : spare_signals()) require(sigaction(number, &action, nullptr) == 0, "sigaction");
}

void block_all() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : spare_signals()) sigaddset(&signals, number);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

// No case runs before MPI_Init, so the environment asks for this.
const bool is_handled_early = [] {
    if (std::getenv("CASES_HANDLE_SIGNALS") == nullptr) return false;
    handle_all();
    return true;
}();

sighandler_t handler_of(int number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    return action.sa_handler;
}

// These change the conditions for the cases that follow.
const Case handled("condition/handle_signals", handle_all, 1);
const Case reset(
    "condition/default_sigpipe", [] { std::signal(SIGPIPE, SIG_DFL); }, 1);

// As the cases of script_cases.cpp, but the script ends it by breaking the link.
void exchange_for_ever(void (*prepare)()) {
    ping_pong(2);
    prepare();
    for (std::uint64_t round = 0;; ++round) {
        if (job.rank == 0 && round == 1) give_signal();
        // Even ranks are on one host and odd ranks on the other.
        for (int step = 1; step < job.size; step += 2) exchange(job.rank ^ step, 100, round);
        exchange(job.partner(), kRendezvousSize, round);
    }
}

const Case endless("script/endless", [] { exchange_for_ever([] {}); });
const Case endless_handled("script/endless_with_handlers", [] { exchange_for_ever(handle_all); });
const Case endless_blocked("script/endless_with_signals_blocked", [] { exchange_for_ever(block_all); });

void write_to_a_broken_pipe() {
    std::array<int, 2> ends{};
    require(pipe(ends.data()) == 0 && close(ends[0]) == 0 && write(ends[1], "x", 1) == -1, "breaking a pipe");
    close(ends[1]);
}

// Soft-iWARP raises SIGPIPE only if the connection breaks in the middle of a post, which no test can time.
std::atomic<int> signals_to_raise{0};
decltype(ibv_context_ops::post_send) driver_post = nullptr;

int post_and_raise(ibv_qp* queue_pair, ibv_send_wr* requests, ibv_send_wr** refused) {
    if (signals_to_raise > 0 && gettid() == getpid()) {
        --signals_to_raise;
        write_to_a_broken_pipe();
    }
    return driver_post(queue_pair, requests, refused);
}

const Case raised("signals/sigpipe_in_a_post", [] {
    ping_pong(2);
    signals_to_raise = 10;
    ping_pong(10);
    exchange(job.partner(), kRendezvousSize, 1);
    check(signals_to_raise == 0, "the driver raised no signal");
});

const Case own_pipe(
    "signals/own_pipe",
    [] {
        if (handler_of(SIGPIPE) == on_signal) {
            expects_pipe_signal = true;
            write_to_a_broken_pipe();
            return check(!expects_pipe_signal, "the handler did not run");
        }
        const pid_t child = fork();
        require(child >= 0, "fork");
        if (child == 0) {
            write_to_a_broken_pipe();
            _exit(0);
        }
        int status = 0;
        require(waitpid(child, &status, 0) == child, "waitpid");
        check(WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE, "the child ended with status %d", status);
    },
    1);

// With a report directory the plugin handles SIGTERM. Runtimes that take a signal call whom they replaced.
const Case chained("signals/chained_sigterm", [] {
    static const sighandler_t replaced = handler_of(SIGTERM);
    require(replaced != SIG_DFL, "finding the plugin's handler");
    std::signal(SIGTERM, [](int number) { replaced(number); });
    std::raise(SIGTERM);
    sleep_outside_mpi(0.5);
    ping_pong(2);
});

const Case untouched("signals/actions_are_untouched", [] {
    ping_pong(2);
    for (const int number : spare_signals()) {
        check(handler_of(number) == (is_handled_early ? on_signal : SIG_DFL), "signal %d has another action",
              number);
    }
});

}  // namespace
}  // namespace btl_rdma::test

// The plugin gets its contexts from here, so it takes `post_and_raise` for the driver's own.
ibv_context* ibv_open_device(ibv_device* device) {
    namespace test = btl_rdma::test;
    ibv_context* context =
        btl_rdma::workload::next_definition<decltype(ibv_open_device)>("ibv_open_device")(device);
    if (context != nullptr && std::getenv("CASES_RAISE_SIGPIPE") != nullptr)
        test::driver_post = std::exchange(context->ops.post_send, test::post_and_raise);
    return context;
}
