// The queue-pair state machine, with the attributes that each step needs and allows.
#pragma once

#include "test/sim/core/fabric.hpp"

namespace btl_rdma::sim {

// Both return an error number.
int modify_qp(Qp& qp, const ibv_qp_attr& attr, int mask);
int check_address(const Device& device, const ibv_ah_attr& address);

}  // namespace btl_rdma::sim
