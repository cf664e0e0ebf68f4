// The moments in MPI_Init and MPI_Finalize of which Open MPI does not tell a BTL.
#pragma once

#include <string>

namespace btl_rdma {

struct MpiEvents {
    void (*on_initialized)() noexcept;  // MPI_Init is about to return, so the PML has been chosen
    void (*on_finalizing)() noexcept;   // MPI_Finalize has been called, and all of MPI still works
    // MPI_Finalize is about to return. This comes only while MPI_T or a session keeps the components open.
    void (*on_finalized)() noexcept;
};

// The calls go on after the component has been closed, until Open MPI itself ends.
void watch_mpi_events(const MpiEvents& events);

// Empty until one has been chosen.
std::string chosen_pml();
// Whether neither MPI_COMM_WORLD nor any session is left.
bool has_mpi_ended();
// Whether the job goes on when one of its ranks dies.
bool tolerates_dead_ranks();

}  // namespace btl_rdma
