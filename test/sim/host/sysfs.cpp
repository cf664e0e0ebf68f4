// Each host has a sysfs of its own.
#include <cstdio>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

extern "C" const char* ibv_get_sysfs_path() {
    static thread_local char path[kPathBytes];
    snprintf(path, sizeof path, "%s/n%d", fabric().directory, current_host() + 1);
    return path;
}

}  // namespace btl_rdma::sim
