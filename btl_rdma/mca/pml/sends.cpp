#include "btl_rdma/mca/pml/calls.hpp"
#include "btl_rdma/mca/pml/request.hpp"

namespace btl_rdma::pml {
namespace {

struct Destination {
    ompi_communicator_t* comm;
    int rank;
    int tag;
    std::optional<std::uint32_t> sequence;  // once the inlined path has taken one
};

template <Threading Mode>
[[gnu::always_inline]] inline bool send_now(Bytes payload, mca_pml_base_send_mode_t mode, Destination& to) {
    return mode != MCA_PML_BASE_SEND_SYNCHRONOUS &&
           matching::Engine::send_now<Mode>(context_of(*to.comm), to.rank, to.tag, payload, to.sequence);
}

// For what the inlined path has not tried, since it is not plain.
template <Threading Mode>
bool send_now_if_contiguous(const Elements& what, mca_pml_base_send_mode_t mode, Destination& to) {
    return !what.are_plain() && what.are_contiguous_on_host() && send_now<Mode>(what.bytes(), mode, to);
}

matching::Link* link_to(const Destination& to) { return pml::link_to(context_of(*to.comm), to.rank); }

// The request has its buffer.
void start(Request& request, matching::Link& link, mca_pml_base_send_mode_t mode, const Destination& to) {
    request.send.is_synchronous = mode == MCA_PML_BASE_SEND_SYNCHRONOUS;
    Route::of(link).prepare();
    const EngineCall call;
    engine().send(request.send, link, context_of(*to.comm), to.rank, to.tag, to.sequence);
}

// Copies the message into the buffer that the program has attached, and sends it from there.
template <Threading Mode>
int send_buffered(const Elements& what, matching::Link& link, const Destination& to) {
    const std::size_t size = what.bytes().size();
    void* block = size != 0 ? take_attached(*to.comm, size) : nullptr;
    // A refusal polls, and earlier sends may have left by then.
    if (size != 0 && block == nullptr) block = take_attached(*to.comm, size);
    // ob1 needs no room there for an eager message, and programs have come to rely on that.
    if (block == nullptr && size > link.most_now_bytes) return OMPI_ERR_BUFFER;

    Request& request = Request::make<Mode>(MCA_PML_REQUEST_SEND, *to.comm, to.rank, to.tag);
    request.is_copy_attached = block != nullptr;
    request.copy = block != nullptr ? static_cast<std::byte*>(block) : new std::byte[size];
    request.send.buffer = {request.copy, size, nullptr};
    ConvertorPacker(request.base.req_convertor, what, Direction::kSend).pack(0, {request.copy, size});
    request.owners = 1;
    start(request, link, MCA_PML_BASE_SEND_STANDARD, to);
    return OMPI_SUCCESS;
}

template <Threading Mode>
[[gnu::noinline]] int send_slowly(const Elements& what, mca_pml_base_send_mode_t mode, Destination& to) {
    if (send_now_if_contiguous<Mode>(what, mode, to)) return OMPI_SUCCESS;
    matching::Link* const link = link_to(to);
    if (link == nullptr) return OMPI_ERR_UNREACH;
    if (mode == MCA_PML_BASE_SEND_BUFFERED) return send_buffered<Mode>(what, *link, to);
    Request request;
    request.begin();
    request.address(MCA_PML_REQUEST_SEND, *to.comm, to.rank, to.tag);
    request.describe(request.send.buffer, what, Direction::kSend);
    start(request, *link, mode, to);
    const int error = request.wait<Mode>(MCA_PML_REQUEST_SEND, *to.comm, to.rank, to.tag);
    request.drop_packer();
    return error;
}

template <Threading Mode>
int send(const void* address, std::size_t count, ompi_datatype_t* datatype, int rank, int tag,
         mca_pml_base_send_mode_t mode, ompi_communicator_t* comm) noexcept {
    const Elements what{address, count, datatype};
    Destination to{comm, rank, tag, {}};
    if (what.are_plain() && send_now<Mode>(what.bytes(), mode, to)) [[likely]] {
        return OMPI_SUCCESS;
    }
    return send_slowly<Mode>(what, mode, to);
}

template <Threading Mode>
[[gnu::noinline]] int begin_slowly(const Elements& what, mca_pml_base_send_mode_t mode, Destination& to,
                                   ompi_request_t** handle) {
    if (send_now_if_contiguous<Mode>(what, mode, to)) return OMPI_SUCCESS;
    matching::Link* const link = link_to(to);
    if (link == nullptr) return OMPI_ERR_UNREACH;
    if (mode == MCA_PML_BASE_SEND_BUFFERED) return send_buffered<Mode>(what, *link, to);
    Request& request = Request::make<Mode>(MCA_PML_REQUEST_SEND, *to.comm, to.rank, to.tag);
    request.describe(request.send.buffer, what, Direction::kSend);
    *handle = &request.ompi();
    start(request, *link, mode, to);
    return OMPI_SUCCESS;
}

// A send that is over at once needs no request of its own.
template <Threading Mode>
int begin(const void* address, std::size_t count, ompi_datatype_t* datatype, int rank, int tag,
          mca_pml_base_send_mode_t mode, ompi_communicator_t* comm, ompi_request_t** handle) noexcept {
    const Elements what{address, count, datatype};
    Destination to{comm, rank, tag, {}};
    *handle = &ompi_request_empty;
    if (what.are_plain() && send_now<Mode>(what.bytes(), mode, to)) [[likely]] {
        return OMPI_SUCCESS;
    }
    return begin_slowly<Mode>(what, mode, to, handle);
}

template <Threading Mode>
int restart(Request& request) {
    const Elements what = request.elements();
    Destination to{&request.comm(), request.base.req_peer, request.base.req_tag, {}};
    const bool is_sent = what.are_contiguous_on_host() && send_now<Mode>(what.bytes(), request.mode, to);
    matching::Link* const link = is_sent ? nullptr : link_to(to);
    if (!is_sent && link == nullptr) return OMPI_ERR_UNREACH;
    const bool is_buffered = !is_sent && request.mode == MCA_PML_BASE_SEND_BUFFERED;
    if (const int error = is_buffered ? send_buffered<Mode>(what, *link, to) : OMPI_SUCCESS) return error;
    request.restart<Mode>();
    if (is_sent || is_buffered) {
        request.note(matching::Outcome::kDone);
        request.complete<Mode>();
    } else {
        request.describe(request.send.buffer, what, Direction::kSend);
        start(request, *link, request.mode, to);
    }
    return OMPI_SUCCESS;
}

template <Threading Mode>
int restart_each(std::size_t count, ompi_request_t** handles) noexcept {
    int error = OMPI_SUCCESS;
    for (ompi_request_t* handle : std::span(handles, count)) {
        if (error == OMPI_SUCCESS && Request::is_ours(handle)) error = restart<Mode>(Request::of(handle));
    }
    return error;
}

template <Threading Mode>
int make_persistent(const void* address, std::size_t count, ompi_datatype_t* datatype, int rank, int tag,
                    mca_pml_base_send_mode_t mode, ompi_communicator_t* comm,
                    ompi_request_t** handle) noexcept {
    Request& request = Request::make<Mode>(MCA_PML_REQUEST_SEND, *comm, rank, tag);
    request.make_persistent({address, count, datatype}, restart_each<Mode>);
    request.mode = mode;
    *handle = &request.ompi();
    return OMPI_SUCCESS;
}

template <Threading Mode>
void install(mca_pml_base_module_t& module) {
    module.pml_send = send<Mode>;
    module.pml_isend = begin<Mode>;
    module.pml_isend_init = make_persistent<Mode>;
}

}  // namespace

void install_sends(mca_pml_base_module_t& module, Threading threading) {
    threading == Threading::kSingle ? install<Threading::kSingle>(module)
                                    : install<Threading::kMultiple>(module);
}

}  // namespace btl_rdma::pml
