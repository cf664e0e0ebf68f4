// The tests reach the plugin's queue pairs in the same way as the acceptance run.
#pragma once

#include "tools/accept/workload/queue_pairs.hpp"

namespace btl_rdma::test {

using workload::break_queue_pairs;
using workload::count_queue_pairs;

}  // namespace btl_rdma::test
