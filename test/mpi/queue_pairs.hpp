// Reaches the plugin's queue pairs from outside, by standing between it and libibverbs.
#pragma once

namespace btl_rdma::test {

// Forces every queue pair of this process into the error state, and returns their number.
int break_queue_pairs();
int count_queue_pairs();

}  // namespace btl_rdma::test
