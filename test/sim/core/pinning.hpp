// What counts against a process's locked-memory limit.
#pragma once

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

uint64_t memlock_limit();  // needs no lock
bool can_pin_more(uint64_t bytes);
void set_pinned(Object& object, uint64_t bytes);

// In whole pages; 0 unless queues are charged.
uint64_t charged(uint64_t bytes);
// The sizes that mlx5 gives its queues, as they are charged.
uint64_t cq_bytes(uint32_t depth);
uint64_t srq_bytes(const ibv_srq_attr& attr);
// `operations` are those of an extended queue pair, or 0 for a plain one.
uint64_t qp_bytes(const ibv_qp_init_attr& init, uint64_t operations);

}  // namespace btl_rdma::sim
