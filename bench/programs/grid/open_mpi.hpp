// What the grid needs of Open MPI beyond the standard.
#pragma once

#include <dlfcn.h>
#include <mpi.h>

#include <cstdio>
#include <cstdlib>

namespace btl_rdma::bench {

// Ends the job unless the condition holds.
inline void require(bool condition, const char* complaint) {
    if (condition) return;
    std::fprintf(stderr, "cost: %s\n", complaint);
    MPI_Abort(MPI_COMM_WORLD, 3);
    std::abort();
}

template <class Function>
Function* open_mpi_function(const char* name) {
    void* const function = dlsym(RTLD_DEFAULT, name);
    require(function != nullptr, "this is not Open MPI");
    return reinterpret_cast<Function*>(function);
}

using Progress = void();

inline Progress* find_progress() { return open_mpi_function<Progress>("opal_progress"); }

// As mpi_event_tick_rate, so that a slow run has no more turns of the event loop than a fast one. It is set
// late, since btl/openib needs that loop to connect.
inline void stop_event_timer() {
    constexpr int kHalfAnHourInMicroseconds = 1'800'000'000;
    open_mpi_function<void(int)>("opal_progress_set_event_poll_rate")(kHalfAnHourInMicroseconds);
}

}  // namespace btl_rdma::bench
