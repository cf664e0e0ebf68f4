// For --exact-bus: catches each store to a UAR, as the SIGBUS of a mapping beyond the end of its file.
#pragma once

#include "test/sim/kernel/files.hpp"

namespace btl_rdma::sim {

// These are called without the lock.
void trap_stores(const DeviceFile& file);
void forget_stores(const DeviceFile& file);

}  // namespace btl_rdma::sim
