#include "btl_rdma/mca/pml/calls.hpp"
#include "btl_rdma/mca/pml/message.hpp"

namespace btl_rdma::pml {
namespace {

// With `message`, the probe is a matched one.
template <Threading Mode>
[[gnu::always_inline]] inline bool look(int source, int tag, ompi_communicator_t& comm,
                                        ompi_message_t** message, ompi_status_public_t* status) {
    const Exclusive<Mode> exclusive;
    const auto found =
        engine().probe<Mode>(context_of(comm), matching::key_of(source, tag), message != nullptr);
    if (!found) return false;
    give_status(status, found->key, found->length);
    if (message != nullptr) *message = make_message<Mode>(*found, comm);
    return true;
}

template <Threading Mode>
[[gnu::always_inline]] inline int try_probe(int source, int tag, ompi_communicator_t* comm, int* is_found,
                                            ompi_message_t** message, ompi_status_public_t* status) {
    if (message != nullptr) *message = MPI_MESSAGE_NULL;
    for (int round = 0; round < 2; ++round) {
        if (round != 0) opal_progress();
        *is_found = look<Mode>(source, tag, *comm, message, status);
        if (*is_found != 0) break;
    }
    return OMPI_SUCCESS;
}

// The error of a probe that would wait for a process that has died, or on a revoked communicator.
[[gnu::noinline]] int error_of_probe(int source, int tag, ompi_communicator_t& comm) {
    Request request;
    request.begin();
    request.address(MCA_PML_REQUEST_PROBE, comm, source, tag);
    return has_failed(request.ompi()) ? request.status().MPI_ERROR : OMPI_SUCCESS;
}

template <Threading Mode>
[[gnu::always_inline]] inline int probe(int source, int tag, ompi_communicator_t* comm,
                                        ompi_message_t** message, ompi_status_public_t* status) {
    for (bool is_first = true; !look<Mode>(source, tag, *comm, message, status); is_first = false) {
        if (const int error = tolerates_faults() ? error_of_probe(source, tag, *comm) : OMPI_SUCCESS)
            return error;
        is_first ? void(poll_first()) : void(opal_progress());
    }
    return OMPI_SUCCESS;
}

template <Threading Mode>
void install(mca_pml_base_module_t& module) {
    using Comm = ompi_communicator_t*;
    using Status = ompi_status_public_t*;
    module.pml_iprobe = [](int source, int tag, Comm comm, int* is_found, Status status) noexcept {
        return try_probe<Mode>(source, tag, comm, is_found, nullptr, status);
    };
    module.pml_improbe = [](int source, int tag, Comm comm, int* is_found, ompi_message_t** message,
                            Status status) noexcept {
        return try_probe<Mode>(source, tag, comm, is_found, message, status);
    };
    module.pml_probe = [](int source, int tag, Comm comm, Status status) noexcept {
        return probe<Mode>(source, tag, comm, nullptr, status);
    };
    module.pml_mprobe = [](int source, int tag, Comm comm, ompi_message_t** message, Status status) noexcept {
        return probe<Mode>(source, tag, comm, message, status);
    };
}

}  // namespace

void install_probes(mca_pml_base_module_t& module, Threading threading) {
    threading == Threading::kSingle ? install<Threading::kSingle>(module)
                                    : install<Threading::kMultiple>(module);
}

}  // namespace btl_rdma::pml
