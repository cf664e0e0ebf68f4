#include "btl_rdma/mca/pml/request.hpp"

namespace btl_rdma::pml {

constinit FreeList spare_requests(sizeof(Request));

void Request::release_object(opal_object_t* object) { OBJ_RELEASE(object); }

void Request::hold(ompi_datatype_t* datatype) {
    if (std::exchange(holds_datatype, true)) return;
    base.req_datatype = datatype;
    if (!ompi_datatype_is_predefined(datatype)) OBJ_RETAIN(datatype);
}

void Request::release_extras() {
    drop_packer();
    if (holds_datatype && !ompi_datatype_is_predefined(base.req_datatype))
        release_object(reinterpret_cast<opal_object_t*>(base.req_datatype));
    if (copy != nullptr) is_copy_attached ? give_back_attached(comm(), copy) : delete[] copy;
    OMPI_REQUEST_FINI(&ompi());
}

void Request::make_persistent(const Elements& what, ompi_request_start_fn_t start) {
    OMPI_REQUEST_INIT(&ompi(), true);
    ompi().req_start = start;
    owners = 1;
    base.req_addr = const_cast<void*>(what.address);
    base.req_count = what.count;
    hold(what.datatype);
}

void Request::describe_slowly(matching::Buffer& buffer, const void* address, std::size_t count,
                              ompi_datatype_t* datatype, Direction direction) {
    const Elements what{address, count, datatype};
    buffer = {what.bytes().data(), what.bytes().size(), nullptr};
    if (what.are_contiguous_on_host()) return;
    drop_packer();
    buffer.packer = new (&packer) ConvertorPacker(base.req_convertor, what, direction);
    has_packer = true;
    if (std::atomic_ref(owners).load(std::memory_order_relaxed) != 0) hold(datatype);
}

void Request::note(matching::Outcome outcome) {
    using enum matching::Outcome;
    status().MPI_SOURCE = MPI_ANY_SOURCE;
    status().MPI_TAG = MPI_ANY_TAG;
    status()._ucount = 0;
    // Fault tolerance sets its error, and then cancels.
    if (outcome == kCancelled) status()._cancelled = 1;
    if (outcome == kDone) status().MPI_ERROR = MPI_SUCCESS;
    if (outcome == kRevoked) status().MPI_ERROR = error_for_refusal(comm());
    if (outcome == kPeerFailed) status().MPI_ERROR = error_for_failed_peer();
}

// As in ob1, a send is never cancelled.
int Request::cancel(ompi_request_t* handle, int /*is_complete*/) noexcept {
    Request& request = of(handle);
    if (request.is_complete() || !is_running()) return OMPI_SUCCESS;
    if (request.base.req_type == MCA_PML_REQUEST_RECV) {
        const EngineCall call;
        engine().cancel(context_of(request.comm()), request.receive);
    } else if (request.base.req_type != MCA_PML_REQUEST_SEND) {
        handle->req_complete = REQUEST_COMPLETED;  // a probe, which the engine does not have
    }
    return OMPI_SUCCESS;
}

void Request::wait_longer(mca_pml_base_request_type_t type, ompi_communicator_t& communicator, int peer,
                          int tag) {
    address(type, communicator, peer, tag);
    if (state().threading == Threading::kSingle && !tolerates_faults()) {
        while (!is_complete()) opal_progress();
        return;
    }
    ompi_request_wait_completion(&ompi());
    if (is_complete()) return;
    // A process has died that this receive from any source might have been waiting for.
    cancel(&ompi(), 1);
    while (!is_complete()) opal_progress();
    if (status()._cancelled != 0) status().MPI_ERROR = error_for_failed_peer();
}

}  // namespace btl_rdma::pml
