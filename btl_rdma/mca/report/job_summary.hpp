// btl_rdma_summary. Each rank leaves its record with the launcher, and rank 0 collects them. Nothing here is
// collective, so a rank that has died or lacks the plugin cannot hold up the others.
#pragma once

#include "btl_rdma/report/record.hpp"

namespace btl_rdma {

// During MPI_Init: tells rank 0 that this rank's record will be worth waiting for.
void promise_record();
// At the start of MPI_Finalize, whose fence then keeps the ranks and their launchers alive for rank 0.
void contribute_to_summary(const report::Record& record);

}  // namespace btl_rdma
