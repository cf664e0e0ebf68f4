// A simulated device pins nothing, so the locked-memory limit of whoever runs the tests is hidden.
#include <sys/resource.h>

#include "test/sim/host/host.hpp"

namespace btl_rdma::sim {

extern "C" int getrlimit(int resource, rlimit* limit) noexcept {
    // ThreadSanitizer calls this before it can cope with a guarded static, such as the next definition.
    const int result = prlimit(0, static_cast<__rlimit_resource>(resource), nullptr, limit);
    if (result == 0 && resource == RLIMIT_MEMLOCK && !options().memlock_rlimit)
        *limit = {RLIM_INFINITY, RLIM_INFINITY};
    return result;
}

}  // namespace btl_rdma::sim
