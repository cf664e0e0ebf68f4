// What Open MPI tells the PML about processes and communicators.
#include "btl_rdma/mca/pml/module.hpp"

#include "btl_rdma/mca/pml/calls.hpp"
#include "btl_rdma/mca/pml/request.hpp"

namespace btl_rdma::pml {
namespace {

mca_pml_base_module_t module;

// The BTL has given the reason.
void on_btl_error(mca_btl_base_module_t* /*btl*/, std::int32_t flags, [[maybe_unused]] opal_proc_t* process,
                  char* text) noexcept {
    if ((flags & kGpuIpcErrorFlag) != 0) return;  // no error, but an offer that only ob1 takes up
#if BTL_RDMA_OMPI_SERIES != 4
    if (ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT) return;
#endif
#if BTL_RDMA_HAS_FAULT_TOLERANCE
    if (tolerates_faults() && process != nullptr)
        return void(ompi_errhandler_proc_failed(reinterpret_cast<ompi_proc_t*>(process)));
#endif
    end_job(std::string("ending the job after a fatal error, reported as: ") +
            (text != nullptr ? text : "(no text)"));
}

int enable(bool enables) noexcept {
    if (enables) install_waits(state().threading);
    return OMPI_SUCCESS;
}

int add_processes(ompi_proc_t** processes, std::size_t count) noexcept {
    if (count == 0) return OMPI_SUCCESS;
    if (const int error = mca_pml_base_pml_check_selected("rdma", processes, count)) return error;
    if (mca_bml.bml_add_procs == nullptr) return OMPI_ERR_UNREACH;
    opal_bitmap_t reachable;
    OBJ_CONSTRUCT(&reachable, opal_bitmap_t);
    int error = opal_bitmap_init(&reachable, static_cast<int>(count));
    if (error == OMPI_SUCCESS) error = mca_bml.bml_add_procs(count, processes, &reachable);
    OBJ_DESTRUCT(&reachable);
    if (error == OMPI_SUCCESS) error = BtlTraffic::listen(state().threading);
    return error != OMPI_SUCCESS ? error : mca_bml.bml_register_error(on_btl_error);
}

// Open MPI calls this only as MPI ends.
int remove_processes(ompi_proc_t** processes, std::size_t count) noexcept {
    remove_waits();
    stop_traffic();
    return mca_bml.bml_del_procs(count, processes);
}

// Open MPI 5.0 grants a later session MPI_THREAD_MULTIPLE without telling the components that are running.
void warn_of_late_threads() {
    static std::atomic<bool> has_warned{false};
    if (BTL_RDMA_OMPI_SERIES == 4 || state().threading != Threading::kSingle || !opal_using_threads() ||
        has_warned.exchange(true))
        return;
    say("a session has asked for MPI_THREAD_MULTIPLE after MPI was started without it, and the plugin takes "
        "no locks. Ask for that level in the first MPI_Init_thread or MPI_Session_init");
}

int add_communicator(ompi_communicator_t* comm) noexcept {
    warn_of_late_threads();
    if (index_of(*comm) > module.pml_max_contextid) return OMPI_ERR_OUT_OF_RESOURCE;
    comm->c_pml_comm = new (std::nothrow) mca_pml_comm_t(*comm);
    if (comm->c_pml_comm == nullptr) return OMPI_ERR_OUT_OF_RESOURCE;
    const EngineCall call;
    engine().add(*comm->c_pml_comm);
    return OMPI_SUCCESS;
}

int remove_communicator(ompi_communicator_t* comm) noexcept {
    std::unique_ptr<mca_pml_comm_t> context(std::exchange(comm->c_pml_comm, nullptr));
    if (!context || !is_running()) return OMPI_SUCCESS;
    const EngineCall call;
    if (context->is_revoked) {
        engine().retire(*context);
        state().host.keep_retired(std::move(context));
    } else {
        engine().remove(*context);
    }
    return OMPI_SUCCESS;
}

#if BTL_RDMA_HAS_FAULT_TOLERANCE
// Open MPI also calls this, for collectives only, on each communicator of a process that has died.
int revoke_communicator(ompi_communicator_t* comm, bool is_for_collectives) noexcept {
    if (OMPI_COMM_IS_INTER(comm)) revoke_communicator(comm->c_local_comm, is_for_collectives);
    comm->coll_revoked = true;
    if (!is_for_collectives) comm->comm_revoked = true;
    if (!is_running()) return OMPI_SUCCESS;
    const EngineCall call;
    for (Route* route : state().host.take_newly_dead()) {
        route->give_up();
        engine().fail(*route);
    }
    if (comm->c_pml_comm != nullptr) engine().revoke(context_of(*comm));
    return OMPI_SUCCESS;
}
#endif

int start_requests(std::size_t count, ompi_request_t** requests) noexcept {
    int error = OMPI_SUCCESS;
    for (ompi_request_t*& request : std::span(requests, count)) {
        if (error == OMPI_SUCCESS && Request::is_ours(request)) error = request->req_start(1, &request);
    }
    return error;
}

}  // namespace

mca_pml_base_module_t* make_module() {
    module = {};
    module.pml_add_procs = add_processes;
    module.pml_del_procs = remove_processes;
    module.pml_enable = enable;
    module.pml_progress = progress;
    module.pml_add_comm = add_communicator;
    module.pml_del_comm = remove_communicator;
#if BTL_RDMA_HAS_FAULT_TOLERANCE
    module.pml_revoke_comm = revoke_communicator;
#endif
    module.pml_start = start_requests;
    module.pml_dump = [](ompi_communicator_t* /*comm*/, int /*verbosity*/) -> int { return OMPI_SUCCESS; };
    module.pml_max_contextid = matching::Context::kIndexMask;
    module.pml_max_tag = INT_MAX;
    module.pml_flags = kSessionsFlag;
    if (has_btl_with(MCA_BTL_FLAGS_SINGLE_ADD_PROCS)) module.pml_flags |= MCA_PML_BASE_FLAG_REQUIRE_WORLD;
    install_sends(module, state().threading);
    install_receives(module, state().threading);
    install_probes(module, state().threading);
    return &module;
}

}  // namespace btl_rdma::pml
