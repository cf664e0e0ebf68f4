#include "test/sim/core/rules.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {
namespace {

// The lock may be held, so this neither allocates nor passes a cancellation point.
void say(const char* prefix, const char* format, va_list arguments) {
    char text[400];
    char line[512];
    vsnprintf(text, sizeof text, format, arguments);
    snprintf(line, sizeof line, "sim: n%d pid %d: %s%s\n", current_host() + 1, getpid(), prefix, text);
    syscall(SYS_write, STDERR_FILENO, line, strlen(line));
}

void append_to_log(const char* name) {
    char text[kPathBytes];
    snprintf(text, sizeof text, "%s/broken-rules", fabric().directory);
    const long log = syscall(SYS_openat, AT_FDCWD, text, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    syscall(SYS_write, log, text, snprintf(text, sizeof text, "%s\n", name));
    syscall(SYS_close, log);
}

}  // namespace

int broken(Rule rule, const char* format, ...) {
    constexpr uint32_t kMostReports = 50;
    const auto index = static_cast<size_t>(rule);
    append_to_log(kRuleNames[index]);
    if (__atomic_add_fetch(&fabric().broken[index], 1, __ATOMIC_RELAXED) > kMostReports) return EINVAL;
    char prefix[64];
    snprintf(prefix, sizeof prefix, "rule %s broken: ", kRuleNames[index]);
    va_list arguments;
    va_start(arguments, format);
    say(prefix, format, arguments);
    va_end(arguments);
    return EINVAL;
}

void trace(const char* format, ...) {
    if (!options().verbose) return;
    va_list arguments;
    va_start(arguments, format);
    say("", format, arguments);
    va_end(arguments);
}

void die(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say("", format, arguments);
    va_end(arguments);
    _exit(2);
}

}  // namespace btl_rdma::sim
