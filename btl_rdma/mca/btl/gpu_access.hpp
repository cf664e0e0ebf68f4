// How messages and windows of either PML come to their GPU memory.
#pragma once

#include <optional>

#include "btl_rdma/matching/link.hpp"
#include "btl_rdma/transport/transport.hpp"

namespace btl_rdma {

enum class Parts : bool { kNotAllowed, kAllowed };
// Registers a message in GPU memory for the peer to read, or with kAllowed as much as suits the GPU's budget,
// to which `bytes` is then cut. Null if it is host memory, or must be staged.
[[gnu::noinline]] const Keys* register_gpu_source(Peer* peer, Bytes& bytes, Parts parts) noexcept;

// For bytes that Open MPI has copied to or from GPU memory on the plugin's behalf.
void count_staged(std::size_t bytes);

// Decides how a transfer goes whose local buffer is at `place`, or whose remote one is in registered GPU
// memory. `service` is null on an application thread.
GpuPlan plan_for_gpu(Peer& peer, const Transfer& transfer, std::optional<GpuPlace> place,
                     const ServiceGuard* service);

// Gives such a fetch of the PML its local keys, or a staging buffer. It gets no keys if it can have neither
// now.
[[gnu::noinline]] void prepare_gpu_fetch(Peer& peer, matching::Fetch& fetch, const ServiceGuard* service);
// For a fetch into registered GPU memory that has ended. It ends the job if the GPU's runtime fails.
[[gnu::noinline]] void finish_gpu_fetch(const matching::Fetch& fetch);

}  // namespace btl_rdma
