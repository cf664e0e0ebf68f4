#include "test/sim/kernel/traps.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <mutex>

#include "test/sim/kernel/doorbells.hpp"
#include "test/sim/kernel/next.hpp"

namespace btl_rdma::sim {
namespace {

struct MappedUar {
    uint64_t address;  // 0 in a free entry
    uint64_t offset;
    const DeviceFile* file;
};

// Both are guarded by the fabric's lock. The second only saves reading the process's map again.
std::array<const DeviceFile*, 256> files;
std::array<MappedUar, 1024> known_uars;

constinit Next<int(int, const struct sigaction*, struct sigaction*)> next_sigaction("sigaction");
std::atomic<bool> trapping = false;
struct sigaction programs_action;

// Hands each line of /proc/self/maps to `visit`, or its start if it is long. Safe in a signal handler.
void for_each_mapping(const auto& visit) {
    const long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    std::array<char, 2048> block;
    std::array<char, 128> line;
    size_t length = 0;
    for (long got = 0; (got = syscall(SYS_read, fd, block.data(), block.size())) > 0;) {
        for (const char letter : std::span(block.data(), got)) {
            if (letter != '\n') {
                if (length + 1 < line.size()) line[length++] = letter;
                continue;
            }
            line[length] = '\0';
            length = 0;
            visit(line.data());
        }
    }
    syscall(SYS_close, fd);
}

// It has no file if the page is no UAR.
MappedUar find_uar(uint64_t page) {
    const Guard guard;
    MappedUar& known = known_uars[page / kUarBytes % known_uars.size()];
    if (known.address == page) return known;
    known = {};
    for_each_mapping([&](const char* line) {
        if (!strstr(line, "/memfd:uverbs")) return;
        // The fields are START-END, the permissions, the offset, the device and the inode.
        char* next = nullptr;
        const uint64_t start = strtoul(line, &next, 16);
        const uint64_t end = strtoul(next + 1, &next, 16);
        const uint64_t offset = strtoul(strchr(next + 1, ' '), &next, 16);
        const ino_t inode = strtoul(strchr(next + 1, ' '), nullptr, 10);
        const auto* file =
            std::ranges::find_if(files, [&](const DeviceFile* open) { return open && open->inode == inode; });
        if (page >= start && page < end && file != files.end()) known = {page, offset + page - start, *file};
    });
    return known;
}

void pass_on(int number, siginfo_t* info, void* context) {
    if (programs_action.sa_handler == SIG_DFL || programs_action.sa_handler == SIG_IGN) {
        next_sigaction(number, &programs_action, nullptr);
        raise(number);
    } else if (programs_action.sa_flags & SA_SIGINFO) {
        programs_action.sa_sigaction(number, info, context);
    } else {
        programs_action.sa_handler(number);
    }
}

void on_bus_error(int number, siginfo_t* info, void* context) {
    const int error = errno;
    const auto address = reinterpret_cast<uint64_t>(info->si_addr);
    const MappedUar uar = info->si_code == BUS_ADRERR ? find_uar(address - address % kUarBytes) : MappedUar{};
    if (uar.file)
        store_to_uar(*uar.file, uar.offset + address % kUarBytes,
                     skip_store(*static_cast<ucontext_t*>(context)));
    else
        pass_on(number, info, context);
    errno = error;
}

void install_handler() {
    struct sigaction action {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    sigfillset(&action.sa_mask);  // the handler takes the lock
    if (next_sigaction(SIGBUS, &action, &programs_action) != 0) die("cannot catch SIGBUS: %m");
    trapping = true;
}

// The kernel ends a process whose thread has blocked the signal that its store raises.
const sigset_t* without_bus_error(int how, const sigset_t* given, sigset_t& copy) {
    if (!given || how == SIG_UNBLOCK || !sigismember(given, SIGBUS) || !options().exact_bus) return given;
    copy = *given;
    sigdelset(&copy, SIGBUS);
    return &copy;
}

}  // namespace

void trap_stores(const DeviceFile& file) {
    static std::once_flag once;
    std::call_once(once, install_handler);
    const Guard guard;
    auto* entry = std::ranges::find(files, nullptr);
    if (entry == files.end()) die("--exact-bus allows a process %zu open devices", files.size());
    *entry = &file;
    known_uars = {};
}

void forget_stores(const DeviceFile& file) {
    const Guard guard;
    std::ranges::replace(files, &file, nullptr);
    known_uars = {};
}

extern "C" {

int sigaction(int number, const struct sigaction* action, struct sigaction* old) noexcept {
    if (number != SIGBUS || !trapping) return next_sigaction(number, action, old);
    const struct sigaction previous = programs_action;
    if (action) programs_action = *action;
    if (old) *old = previous;
    return 0;
}

sighandler_t signal(int number, sighandler_t handler) noexcept {
    static constinit Next<sighandler_t(int, sighandler_t)> next("signal");
    if (number != SIGBUS || !trapping) return next(number, handler);
    const sighandler_t previous = programs_action.sa_handler;
    programs_action = {};
    programs_action.sa_handler = handler;
    return previous;
}

int pthread_sigmask(int how, const sigset_t* set, sigset_t* old) noexcept {
    static constinit Next<int(int, const sigset_t*, sigset_t*)> next("pthread_sigmask");
    sigset_t copy;
    return next(how, without_bus_error(how, set, copy), old);
}

int sigprocmask(int how, const sigset_t* set, sigset_t* old) noexcept {
    static constinit Next<int(int, const sigset_t*, sigset_t*)> next("sigprocmask");
    sigset_t copy;
    return next(how, without_bus_error(how, set, copy), old);
}

}  // extern "C"
}  // namespace btl_rdma::sim
