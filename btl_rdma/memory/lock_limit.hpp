// The locked-memory limit, and what it leaves for registrations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace btl_rdma {

constexpr std::size_t kUnlimited = SIZE_MAX;
constexpr const char* kHowToRaiseLockLimit =
    "Raise it on every host: for logins, put \"* - memlock unlimited\" in /etc/security/limits.conf; for a "
    "daemon that systemd starts and that launches ranks (slurmd, sshd), put LimitMEMLOCK=infinity in its "
    "unit and restart it; for a container, pass --ulimit memlock=-1";

// Raises the soft limit to the hard one, and returns it. Returns kUnlimited also if the process is exempt
// from the limit.
std::size_t raise_lock_limit();

// How many bytes may be registered under a locked-memory limit. The kernel charges a range once for each
// device. It charges the devices' queues too, which get what they take, and never less than an eighth.
std::size_t budget_within(std::size_t limit, std::size_t devices, std::size_t queue_bytes = 0);
// The least limit whose budget is `bytes`, in whole KiB.
std::size_t limit_for_budget(std::size_t bytes, std::size_t devices);

std::string describe_bytes(std::size_t bytes);  // "64 KiB", rounded up
std::string explain_lock_limit(std::size_t limit, std::size_t needed_limit);

}  // namespace btl_rdma
