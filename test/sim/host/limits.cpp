// A simulated device pins nothing, so the locked-memory limit of whoever runs the tests is hidden.
#include <sys/resource.h>

#include "test/sim/host/host.hpp"

namespace btl_rdma::sim {

extern "C" int getrlimit(int resource, rlimit* limit) noexcept {
    static auto* const next = next_definition<decltype(getrlimit)>("getrlimit");
    const int result = next(resource, limit);
    if (result == 0 && resource == RLIMIT_MEMLOCK && !options().memlock_rlimit)
        *limit = {RLIM_INFINITY, RLIM_INFINITY};
    return result;
}

}  // namespace btl_rdma::sim
