// The subnet administrator, as far as path records go.
#pragma once

#include <infiniband/umad_sa.h>

#include <vector>

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

constexpr size_t kSaHeaderBytes = offsetof(umad_sa_packet, data);

// The whole answer, as the kernel hands it over once it has put the segments together.
// Called without the lock.
std::vector<char> answer_query(const Port& asker, const umad_sa_packet& query, bool busy);

}  // namespace btl_rdma::sim
