// The direct path's proof that it understands this adapter, this firmware and this libmlx5.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace btl_rdma {

// How a queue pair reaches itself.
struct Loopback {
    ibv_ah_attr address;
    std::uint16_t pkey_index;
    ibv_mtu mtu;
};

// `access` is what the queue pair allows, as for a memory region. Throws Error.
void connect_to_itself(ibv_qp* queue_pair, const Loopback& loopback, unsigned access);

// Sends every kind of request round the loop by the direct path, until the queues have wrapped round, and
// checks the bytes, the completions and an event. Throws Error with the first thing that went wrong.
void test_direct_path(ibv_pd* domain, const Loopback& loopback, bool has_atomics);

}  // namespace btl_rdma
