// What a ConnectX makes of each single store to a UAR.
#pragma once

#include "test/sim/kernel/files.hpp"
#include "test/sim/kernel/stores.hpp"

namespace btl_rdma::sim {

// `offset` is the place in the device's file.
void store_to_uar(const DeviceFile& file, uint64_t offset, const Store& store);

}  // namespace btl_rdma::sim
