// For --exact-bus: catches each store to a UAR, as the SIGBUS of a mapping beyond the end of its file.
#pragma once

namespace btl_rdma::sim {

// These take a device's descriptor, and are called without the lock.
void trap_stores(int fd);
void forget_stores(int fd);

}  // namespace btl_rdma::sim
