#pragma once

namespace btl_rdma {

// If the job sets btl_openib_* parameters, its first rank says what stands in for each.
void give_openib_notice();

}  // namespace btl_rdma
