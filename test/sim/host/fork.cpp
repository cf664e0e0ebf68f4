// Protection against fork, as far as its calls go: nothing is pinned, so there is nothing to protect.
#include <cerrno>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {
namespace {

bool initialized = false;  // guarded by the fabric's lock

}  // namespace

extern "C" {

int ibv_fork_init() {
    const Guard guard;
    ++fabric().hosts[current_host()].fork_inits;
    if (!options().old_kernel || initialized) return 0;
    // It is too late once memory has been registered without it.
    initialized = this_process().counts.registrations == 0;
    return initialized ? 0 : EINVAL;
}

ibv_fork_status ibv_is_fork_initialized() {
    const Guard guard;
    if (!options().old_kernel) return IBV_FORK_UNNEEDED;
    return initialized ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}

}  // extern "C"
}  // namespace btl_rdma::sim
