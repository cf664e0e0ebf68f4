// Prints what the plugin gives to syslog, so that no test writes to the machine's own log.
#include <array>
#include <cstdarg>
#include <cstdio>

#include "btl_rdma/base/error_line.hpp"

namespace {

void print(int priority, const char* format, va_list arguments) {
    std::array<char, 4096> text{};
    std::vsnprintf(text.data(), text.size(), format, arguments);
    btl_rdma::write_error_line("# syslog <" + std::to_string(priority) + "> " + text.data());
}

}  // namespace

extern "C" void syslog(int priority, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print(priority, format, arguments);
    va_end(arguments);
}

// A build with _FORTIFY_SOURCE calls this one.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void __syslog_chk(int priority, int /*flag*/, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print(priority, format, arguments);
    va_end(arguments);
}
