// Reaches the plugin's queue pairs from outside, by standing between it and libibverbs. That needs no
// privilege. The program must export its ibv_* functions, and must load the library.
#pragma once

namespace btl_rdma::workload {

// Forces every queue pair of this process into the error state, and returns their number.
int break_queue_pairs();
int count_queue_pairs();

}  // namespace btl_rdma::workload
