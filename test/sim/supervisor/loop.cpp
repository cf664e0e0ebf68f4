#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "test/sim/adapter/engine.hpp"
#include "test/sim/core/changes.hpp"
#include "test/sim/core/connections.hpp"
#include "test/sim/core/mailbox.hpp"
#include "test/sim/core/queues.hpp"
#include "test/sim/supervisor/supervisor.hpp"

namespace btl_rdma::sim {
namespace {

constexpr int kRuleBrokenStatus = 3;
constexpr int kTimedOutStatus = 124;
constexpr Nanoseconds kGrace = milliseconds(2000);  // for what is left to end by itself
constexpr int kEnded = -1;                          // as a process's watch_fd

// Orphans of the run become our children, so killing children until there are none ends all of it.
void kill_children() {
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
        const auto pid = static_cast<pid_t>(strtol(entry.path().filename().c_str(), nullptr, 10));
        siginfo_t ignored{};
        if (pid > 0 && waitid(P_PID, pid, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0) kill(pid, SIGKILL);
    }
}

class Supervisor {
  public:
    Supervisor(char** command, const char* library) : bell_(create_bell(kSupervisorBell)) {
        sigset_t handled;
        sigset_t previous;
        sigemptyset(&handled);
        for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) sigaddset(&handled, signal);
        sigprocmask(SIG_BLOCK, &handled, &previous);
        signals_ = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
        if (bell_ < 0 || signals_ < 0 || fcntl(bell_, F_SETFL, O_NONBLOCK) != 0) die("cannot set up: %m");
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        if (options().timeout) deadline_ = now() + milliseconds(options().timeout * 1000);
        command_ = fork();
        if (command_ < 0) die("fork: %m");
        if (command_ > 0) return;
        sigprocmask(SIG_SETMASK, &previous, nullptr);
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        const char* others = getenv("LD_PRELOAD");
        setenv("LD_PRELOAD", (others ? std::string(others) + ":" + library : library).c_str(), 1);
        execvp(command[0], command);
        die("%s: %m", command[0]);
    }

    int run() {
        std::jthread adapters;
        if (options().connectx) adapters = std::jthread(run_engine);
        while (reap()) sleep_until(std::min(deadline_, tick()));
        adapters = {};
        const Guard guard;
        watch_processes();
        if (options().counts) print_counts();
        const bool faulty = print_broken_rules() || (leaked_ && options().no_leaks);
        if (!status_) die("the command ended without a status");
        return *status_ == 0 && faulty ? kRuleBrokenStatus : *status_;
    }

  private:
    void begin_ending(int status) {
        if (status_) return;
        status_ = status;
        deadline_ = now() + kGrace;
        if (command_) kill(command_, SIGTERM);
    }

    // Returns whether anything of the run is left.
    bool reap() {
        signalfd_siginfo signal{};
        while (read(signals_, &signal, sizeof signal) > 0) {
            if (signal.ssi_signo != SIGCHLD) begin_ending(128 + static_cast<int>(signal.ssi_signo));
        }
        int status = 0;
        pid_t child = 0;
        while ((child = waitpid(-1, &status, WNOHANG)) > 0) {
            if (child != command_) continue;
            command_ = 0;
            begin_ending(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
        }
        if (child < 0 || now() < deadline_) return child == 0;
        if (status_) {
            kill_children();
            deadline_ = now() + milliseconds(20);
        } else {
            fprintf(stderr, "sim: the command did not finish in %lu s\n", options().timeout);
            begin_ending(kTimedOutStatus);
        }
        return true;
    }

    void watch_processes() {
        const auto has_ended = [this](int fd) {
            return std::ranges::any_of(watched_,
                                       [fd](const pollfd& item) { return item.fd == fd && item.revents; });
        };
        poll(watched_.data(), watched_.size(), 0);
        std::vector<pollfd> still = {{bell_, POLLIN, 0}, {signals_, POLLIN, 0}};
        for (Process* process = fabric().processes.front(); process; process = process->next) {
            if (process->watch_fd == kEnded || process->pid == fabric().supervisor) continue;
            if (process->watch_fd == 0) {
                process->watch_fd = static_cast<int>(syscall(SYS_pidfd_open, process->pid, 0));
                if (process->watch_fd < 0 && errno != ESRCH) die("cannot watch process %d: %m", process->pid);
            } else if (has_ended(process->watch_fd)) {
                close(std::exchange(process->watch_fd, kEnded));
            }
            if (process->watch_fd == kEnded)
                leaked_ |= clean_up_after(*process);
            else
                still.push_back({process->watch_fd, POLLIN, 0});
        }
        watched_ = still;
    }

    Nanoseconds flap() {
        const Nanoseconds period = milliseconds(options().flap_ms);
        if (flaps_ == options().flaps || !fabric().first_connection) return kNever;
        if (!next_flap_) next_flap_ = now() + static_cast<Nanoseconds>(random_below(period));
        if (now() < next_flap_) return next_flap_;
        if (down_) {
            set_port_state(*std::exchange(down_, nullptr), true);
            ++flaps_;
            return next_flap_ = now() + static_cast<Nanoseconds>(random_below(period));
        }
        down_ = &all_ports()[random_below(all_ports().size())];
        set_port_state(*down_, false);
        return next_flap_ = now() + period;
    }

    // Does what is due, and returns when the next thing is.
    Nanoseconds tick() {
        const Guard guard;
        fabric().supervisor_wakes = kNever;
        watch_processes();
        const Nanoseconds next = std::min({flap(), deliver_cm_messages(), retry_stalled()});
        std::array<char, 4096> rings{};
        while (read(bell_, rings.data(), rings.size()) > 0) continue;
        return fabric().supervisor_wakes = std::min(fabric().supervisor_wakes, next);
    }

    void sleep_until(Nanoseconds time) {
        constexpr Nanoseconds kSecond = milliseconds(1000);
        const Nanoseconds span = std::clamp<Nanoseconds>(time - now(), 0, kSecond);
        const timespec limit{span / kSecond, span % kSecond};
        ppoll(watched_.data(), watched_.size(), &limit, nullptr);
    }

    int bell_;
    int signals_ = -1;
    pid_t command_ = 0;
    std::optional<int> status_;
    Nanoseconds deadline_ = kNever;
    std::vector<pollfd> watched_;
    bool leaked_ = false;
    uint64_t flaps_ = 0;
    Nanoseconds next_flap_ = 0;
    Port* down_ = nullptr;
};

}  // namespace

int supervise(char** command, const char* library) { return Supervisor(command, library).run(); }

}  // namespace btl_rdma::sim
