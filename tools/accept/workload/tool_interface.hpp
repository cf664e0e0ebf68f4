// Finds the plugin's counters among MPI_T's performance variables.
#pragma once

#include <mpi.h>

#include <string>

namespace btl_rdma::workload {

// The index of btl_rdma_NAME, or -1. The search wants the variable's class, which is the plugin's own
// business.
inline int find_counter(const std::string& name) {
    for (int kind : {MPI_T_PVAR_CLASS_COUNTER, MPI_T_PVAR_CLASS_AGGREGATE, MPI_T_PVAR_CLASS_LEVEL,
                     MPI_T_PVAR_CLASS_SIZE, MPI_T_PVAR_CLASS_HIGHWATERMARK, MPI_T_PVAR_CLASS_GENERIC}) {
        int index = -1;
        if (MPI_T_pvar_get_index(("btl_rdma_" + name).c_str(), kind, &index) == MPI_SUCCESS) return index;
    }
    return -1;
}

// Returns MPI_T_PVAR_HANDLE_NULL if there is no such counter.
inline MPI_T_pvar_handle open_counter(MPI_T_pvar_session session, int index) {
    MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
    int count = 0;
    if (index < 0 || MPI_T_pvar_handle_alloc(session, index, nullptr, &handle, &count) != MPI_SUCCESS)
        return MPI_T_PVAR_HANDLE_NULL;
    MPI_T_pvar_start(session, handle);  // refused, harmlessly, if the variable is continuous
    return handle;
}

}  // namespace btl_rdma::workload
