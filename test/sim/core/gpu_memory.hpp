// Registrations of the stand-in GPUs' memory. Each maps the memory's file anew, so it keeps reaching the same
// pages after the program has freed them, as a real one does. The functions return an error number.
#pragma once

#include "test/sim/core/creation.hpp"

namespace btl_rdma::sim {

// `region.start` is the offset in the dma-buf, and becomes the address of the new mapping.
int attach_dma_buf(int file, Region& region);
// Likewise for an address. EFAULT unless a peer-memory driver is loaded and knows it.
int attach_peer_memory(Region& region);
void detach(const Region& region);

}  // namespace btl_rdma::sim
