#include "btl_rdma/mca/pml/calls.hpp"
#include "btl_rdma/mca/pml/message.hpp"

namespace btl_rdma::pml {
namespace {

using Posting = matching::Engine::Posting;

// No smaller message is worth moving while the program is outside MPI.
constexpr std::size_t kLeastAssistedBytes = 16 * 1024;

// The service thread can read from a peer only once an application thread has looked it up.
[[gnu::noinline]] void prepare_for_rendezvous(ompi_communicator_t& comm, int source) {
    if (source == MPI_ANY_SOURCE || state().transport == nullptr) return;
    if (matching::Link* const link = link_to(context_of(comm), source)) Route::of(*link).prepare();
}

template <Threading Mode>
[[gnu::always_inline]] inline Posting post(Request& request, const Elements& what, int source, int tag,
                                           ompi_communicator_t& comm) {
    request.receive.key = matching::key_of(source, tag);
    // The service thread may take the request as soon as this is posted, and GPU memory is dear to copy.
    if (!what.are_plain() && what.bytes().size() >= kLeastAssistedBytes) [[unlikely]] {
        prepare_for_rendezvous(comm, source);
    }
    request.describe(request.receive.buffer, what, Direction::kReceive);
    const Exclusive<Mode> exclusive;
    return engine().post<Mode>(context_of(comm), request.receive);
}

[[gnu::noinline]] void flush() { const EngineCall call; }

[[gnu::always_inline]] inline int finish_blocking(Request& request, ompi_status_public_t* status, int error) {
    request.drop_packer();
    const ompi_status_public_t& own = request.status();
    give_status(status, matching::key_of(own.MPI_SOURCE, own.MPI_TAG), own._ucount);
    return error;
}

template <Threading Mode>
int receive(void* address, std::size_t count, ompi_datatype_t* datatype, int source, int tag,
            ompi_communicator_t* comm, ompi_status_public_t* status) noexcept {
    Request request;
    request.begin();
    const Posting posting = post<Mode>(request, {address, count, datatype}, source, tag, *comm);
    if (posting == Posting::kDone) {
        request.note_message();
        return finish_blocking(request, status, request.status().MPI_ERROR);
    }
    if (posting == Posting::kMatched) flush();
    return finish_blocking(request, status, request.wait<Mode>(MCA_PML_REQUEST_RECV, *comm, source, tag));
}

template <Threading Mode>
[[gnu::always_inline]] inline void start(Request& request, const Elements& what, int source, int tag,
                                         ompi_communicator_t& comm) {
    const Posting posting = post<Mode>(request, what, source, tag, comm);
    if (posting == Posting::kDone) {
        request.note_message();
        return request.complete<Mode>();
    }
    if (request.receive.buffer.size >= kLeastAssistedBytes) [[unlikely]] {
        prepare_for_rendezvous(
            comm, posting == Posting::kMatched ? matching::source_of(request.receive.key) : source);
    }
    if (posting == Posting::kMatched) flush();
}

template <Threading Mode>
int begin(void* address, std::size_t count, ompi_datatype_t* datatype, int source, int tag,
          ompi_communicator_t* comm, ompi_request_t** handle) noexcept {
    Request& request = Request::make<Mode>(MCA_PML_REQUEST_RECV, *comm, source, tag);
    *handle = &request.ompi();
    start<Mode>(request, {address, count, datatype}, source, tag, *comm);
    return OMPI_SUCCESS;
}

template <Threading Mode>
int restart_each(std::size_t count, ompi_request_t** handles) noexcept {
    for (ompi_request_t* handle : std::span(handles, count)) {
        if (!Request::is_ours(handle)) continue;
        Request& request = Request::of(handle);
        request.restart<Mode>();
        start<Mode>(request, request.elements(), request.base.req_peer, request.base.req_tag, request.comm());
    }
    return OMPI_SUCCESS;
}

template <Threading Mode>
int make_persistent(void* address, std::size_t count, ompi_datatype_t* datatype, int source, int tag,
                    ompi_communicator_t* comm, ompi_request_t** handle) noexcept {
    Request& request = Request::make<Mode>(MCA_PML_REQUEST_RECV, *comm, source, tag);
    request.make_persistent({address, count, datatype}, restart_each<Mode>);
    *handle = &request.ompi();
    return OMPI_SUCCESS;
}

template <Threading Mode>
void start_claimed(Request& request, const Elements& what, ompi_message_t** handle) {
    ompi_message_t& message = *std::exchange(*handle, MPI_MESSAGE_NULL);
    request.describe(request.receive.buffer, what, Direction::kReceive);
    if (request.receive.buffer.size >= kLeastAssistedBytes)
        prepare_for_rendezvous(*message.comm, message.peer);
    const EngineCall call;
    engine().receive_claimed(context_of(*message.comm), request.receive, held_of(message));
    free_message<Mode>(message);
}

int tag_of(const ompi_message_t& message) { return matching::tag_of(held_of(message).key); }

template <Threading Mode>
int receive_claimed(void* address, std::size_t count, ompi_datatype_t* datatype, ompi_message_t** message,
                    ompi_status_public_t* status) noexcept {
    ompi_communicator_t& comm = *(*message)->comm;
    const int source = (*message)->peer;
    const int tag = tag_of(**message);
    Request request;
    request.begin();
    start_claimed<Mode>(request, {address, count, datatype}, message);
    const int error =
        finish_blocking(request, status, request.wait<Mode>(MCA_PML_REQUEST_RECV, comm, source, tag));
    Request::release<Mode>(comm);
    return error;
}

template <Threading Mode>
int begin_claimed(void* address, std::size_t count, ompi_datatype_t* datatype, ompi_message_t** message,
                  ompi_request_t** handle) noexcept {
    ompi_communicator_t& comm = *(*message)->comm;
    Request& request = Request::make<Mode>(MCA_PML_REQUEST_RECV, comm, (*message)->peer, tag_of(**message));
    *handle = &request.ompi();
    start_claimed<Mode>(request, {address, count, datatype}, message);
    Request::release<Mode>(comm);
    return OMPI_SUCCESS;
}

template <Threading Mode>
void install(mca_pml_base_module_t& module) {
    module.pml_recv = receive<Mode>;
    module.pml_irecv = begin<Mode>;
    module.pml_irecv_init = make_persistent<Mode>;
    module.pml_mrecv = receive_claimed<Mode>;
    module.pml_imrecv = begin_claimed<Mode>;
}

}  // namespace

void install_receives(mca_pml_base_module_t& module, Threading threading) {
    threading == Threading::kSingle ? install<Threading::kSingle>(module)
                                    : install<Threading::kMultiple>(module);
}

}  // namespace btl_rdma::pml
