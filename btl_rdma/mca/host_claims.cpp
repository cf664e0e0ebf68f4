#include "btl_rdma/mca/host_claims.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>

#include "btl_rdma/base/file_lock.hpp"
#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/mca/runtime.hpp"
#include "btl_rdma/report/recoveries.hpp"

namespace btl_rdma {

namespace {

using namespace std::chrono_literals;

// The ranks notice an outage at different times, and some only after it has ended. But the holder may stop
// using the link, so it does not keep the subject for good.
constexpr std::chrono::seconds kHoldOfOutage = 60s;
constexpr Clock::duration kPatienceForLock = 50ms;

struct Hold {
    report::Time until;
    std::int64_t process = 0;
};

bool take_hold(int file, report::Time since, std::chrono::seconds length) {
    Hold last;
    if (pread(file, &last, sizeof last, 0) == sizeof last && last.process != getpid() && since <= last.until)
        return false;
    const Hold own{report::wall_time() + length, getpid()};
    [[maybe_unused]] const ssize_t written = pwrite(file, &own, sizeof own, 0);  // or two ranks speak
    return true;
}

}  // namespace

HostClaims::HostClaims() : prefix_(session_directory()) {
    if (!prefix_.empty()) prefix_ += "/btl_rdma." + std::to_string(own_name().job) + ".";
}

std::string HostClaims::path_of(const std::string& subject) const {
    return prefix_ + std::to_string(std::hash<std::string>{}(subject));
}

bool HostClaims::claim(const std::string& subject) const {
    if (prefix_.empty()) return true;
    const UniqueFd file(open(path_of(subject).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    return file || errno != EEXIST;
}

bool HostClaims::hold(const std::string& subject, report::Time since, std::chrono::seconds length) const {
    if (prefix_.empty()) return true;
    const UniqueFd file(open(path_of(subject).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!file) return true;
    try {
        const FileLock lock(file.get(), kPatienceForLock);
        return lock && take_hold(file.get(), since, length);
    } catch (const Error&) {
        return true;  // it is better that every rank speaks than none
    }
}

bool HostClaims::claim_outage(const std::string& subject, report::Time began) {
    if (!hold(subject, began, kHoldOfOutage)) return false;
    outages_.insert(subject);
    return true;
}

bool HostClaims::end_outage(const std::string& subject) {
    if (outages_.erase(subject) == 0) return false;
    std::ignore = hold(subject, report::wall_time(), report::kEchoOfOutage);
    return true;
}

}  // namespace btl_rdma
