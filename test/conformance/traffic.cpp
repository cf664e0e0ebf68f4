// Linked into each conformance test. At MPI_Finalize it prints what the plugin has carried for this process.
#include <mpi.h>

#include <array>
#include <cstdio>

namespace {

struct Variable {
    const char* name;
    MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
};

std::array<Variable, 4> variables{{{"btl_rdma_messages_sent"},
                                   {"btl_rdma_bytes_put"},
                                   {"btl_rdma_bytes_got"},
                                   {"btl_rdma_atomic_operations"}}};
MPI_T_pvar_session session;

void start_counting() {
    // On Open MPI 4.1 this level replaces that of MPI_Init_thread.
    int level = MPI_THREAD_SINGLE;
    PMPI_Query_thread(&level);
    MPI_T_init_thread(level, &level);
    MPI_T_pvar_session_create(&session);
    for (auto& [name, handle] : variables) {
        int index = 0, count = 0;
        if (MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS) {
            MPI_T_pvar_handle_alloc(session, index, nullptr, &handle, &count);
        }
    }
}

unsigned long long read(const Variable& variable) {
    unsigned long long value = 0;
    if (variable.handle != MPI_T_PVAR_HANDLE_NULL) MPI_T_pvar_read(session, variable.handle, &value);
    return value;
}

}  // namespace

int MPI_Init(int* argc, char*** argv) {
    const int status = PMPI_Init(argc, argv);
    start_counting();
    return status;
}

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
    const int status = PMPI_Init_thread(argc, argv, required, provided);
    start_counting();
    return status;
}

int MPI_Finalize() {
    std::fprintf(stderr, "traffic: messages %llu put %llu got %llu atomics %llu\n", read(variables[0]),
                 read(variables[1]), read(variables[2]), read(variables[3]));
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return PMPI_Finalize();
}
