#include "btl_rdma/memory/lock_limit.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "btl_rdma/fabric/host/sysfs.hpp"

namespace btl_rdma {
namespace {

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kPartsPerLimit = 8;  // one part of the limit is left to the devices' queues

bool is_exempt() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    if (syscall(SYS_capget, &header, sets.data()) != 0 || (sets[0].effective & (1U << CAP_IPC_LOCK)) == 0)
        return false;
    // Inside a user namespace the capability does not count.
    const std::string users = read_attribute("/proc/self/uid_map");
    return users.empty() || users.find(" 4294967295") != std::string::npos;
}

std::size_t whole_kib(std::size_t bytes) { return bytes / kKiB + (bytes % kKiB != 0 ? 1 : 0); }

}  // namespace

std::size_t raise_lock_limit() {
    rlimit limit{};
    if (is_exempt() || getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return kUnlimited;
    const rlimit raised{limit.rlim_max, limit.rlim_max};
    if (limit.rlim_cur < limit.rlim_max && setrlimit(RLIMIT_MEMLOCK, &raised) == 0) limit = raised;
    return limit.rlim_cur == RLIM_INFINITY ? kUnlimited : limit.rlim_cur;
}

std::size_t budget_within(std::size_t limit, std::size_t devices, std::size_t queue_bytes) {
    if (limit == kUnlimited) return kUnlimited;
    return (limit - std::clamp(queue_bytes, limit / kPartsPerLimit, limit)) /
           std::max<std::size_t>(devices, 1);
}

std::size_t limit_for_budget(std::size_t bytes, std::size_t devices) {
    const std::size_t charged = bytes * std::max<std::size_t>(devices, 1);
    return whole_kib(charged + charged / (kPartsPerLimit - 1)) * kKiB;
}

std::string describe_bytes(std::size_t bytes) { return std::to_string(whole_kib(bytes)) + " KiB"; }

std::string explain_lock_limit(std::size_t limit, std::size_t needed_limit) {
    return "the locked-memory limit (ulimit -l) is " + describe_bytes(limit) + ", and at least " +
           describe_bytes(needed_limit) + " is needed. " + kHowToRaiseLockLimit;
}

}  // namespace btl_rdma
