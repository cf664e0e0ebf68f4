// The two ways to register GPU memory on a device.
#pragma once

#include "btl_rdma/memory/gpu/runtime.hpp"
#include "btl_rdma/memory/registration.hpp"

namespace btl_rdma {

// Registers the pages of `bytes` for reads and writes: by `exported`, which is their dma-buf if they have
// one, or else by their address, which only a peer-memory driver makes the kernel accept. Null if neither
// works, and errno is then ENOMEM if the dma-buf was refused for want of room.
MemoryRegion register_gpu_memory(const Device& device, AddressRange bytes, const DmaBuf& exported);

// Whether libibverbs, the provider and the kernel all know dma-buf.
bool takes_dma_bufs(const Device& device);

}  // namespace btl_rdma
