#pragma once

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

#include <atomic>
#include <cstddef>

#include "btl_rdma/mca/free_list.hpp"
#include "btl_rdma/mca/pml/datatypes.hpp"

namespace btl_rdma::pml {

#pragma GCC visibility push(hidden)
extern FreeList spare_requests;
#pragma GCC visibility pop

// A send or a receive, as Open MPI and the engine see it. That of a blocking call lies on its stack, holds no
// reference, and has only the members set that its wait needs.
struct Request {
    // Only the fault tolerance of Open MPI looks beyond `req_ompi`, at the type, the peer and the tag.
    mca_pml_base_request_t base;
    union {
        matching::Send send;
        matching::Receive receive;
    };
    union {
        ConvertorPacker packer;  // while the operation's buffer points at it
    };
    // The program's handle and the engine each count as one. It is 0 for a blocking call.
    int owners;
    bool has_packer;
    bool holds_datatype;
    mca_pml_base_send_mode_t mode;  // of a persistent send
    std::byte* copy;                // of a buffered send
    bool is_copy_attached;  // it lies in the buffer that the program has attached, and not on the heap

    Request() {}   // NOLINT(modernize-use-equals-default): the unions would delete it
    ~Request() {}  // NOLINT(modernize-use-equals-default): the same
    Request(const Request&) = delete;
    Request& operator=(const Request&) = delete;

    static bool is_ours(const ompi_request_t* request) {
        return request != nullptr && request->req_type == OMPI_REQUEST_PML;
    }
    static Request& of(ompi_request_t* request) { return *reinterpret_cast<Request*>(request); }
    static Request& of(matching::Send& send) { return at_operation(&send); }
    static Request& of(matching::Receive& receive) { return at_operation(&receive); }
    ompi_request_t& ompi() { return base.req_ompi; }
    ompi_status_public_t& status() { return base.req_ompi.req_status; }
    [[nodiscard]] ompi_communicator_t& comm() const { return *base.req_ompi.req_mpi_object.comm; }
    [[nodiscard]] bool is_complete() const { return base.req_ompi.req_complete == REQUEST_COMPLETED; }
    [[nodiscard]] Elements elements() const { return {base.req_addr, base.req_count, base.req_datatype}; }

    // For a blocking call.
    [[gnu::always_inline]] void begin() {
        ompi().req_complete = REQUEST_PENDING;
        ompi().req_complete_cb = nullptr;
        status().MPI_ERROR = MPI_SUCCESS;
        status()._cancelled = 0;
        owners = 0;
        has_packer = false;
    }
    [[gnu::always_inline]] void address(mca_pml_base_request_type_t type, ompi_communicator_t& communicator,
                                        int peer, int tag) {
        ompi().req_type = OMPI_REQUEST_PML;
        ompi().req_mpi_object.comm = &communicator;
        ompi().req_cancel = cancel;
        base.req_type = type;
        base.req_peer = peer;
        base.req_tag = tag;
    }
    // An active request that both the program and the engine own. Throws std::bad_alloc.
    template <Threading Mode>
    [[gnu::always_inline]] static Request& make(mca_pml_base_request_type_t type,
                                                ompi_communicator_t& communicator, int peer, int tag) {
        void* const block = spare_requests.take<Mode>();
        if (block == nullptr) [[unlikely]] {
            end_job("out of memory for a request");
        }
        Request& request = *new (block) Request;
        if constexpr (OPAL_ENABLE_DEBUG != 0) OBJ_CONSTRUCT(&request.ompi(), ompi_request_t);
        request.begin();
        request.address(type, communicator, peer, tag);
        request.ompi().req_state = OMPI_REQUEST_ACTIVE;
        request.ompi().req_persistent = false;
        request.ompi().req_f_to_c_index = MPI_UNDEFINED;
        request.ompi().req_free = free_handle<Mode>;
        request.owners = 2;
        request.holds_datatype = false;
        request.copy = nullptr;
        retain<Mode>(communicator);
        return request;
    }
    // Makes a new request inactive, to be started any number of times.
    void make_persistent(const Elements& what, ompi_request_start_fn_t start);
    template <Threading Mode>
    void restart() {
        ompi().req_complete = REQUEST_PENDING;
        ompi().req_state = OMPI_REQUEST_ACTIVE;
        status().MPI_ERROR = MPI_SUCCESS;
        status()._cancelled = 0;
        add_owners<Mode>(1);
    }

    [[gnu::always_inline]] void describe(matching::Buffer& buffer, const Elements& what,
                                         Direction direction) {
        if (!what.are_plain()) [[unlikely]] {
            return describe_slowly(buffer, what.address, what.count, what.datatype, direction);
        }
        buffer = {what.bytes().data(), what.bytes().size(), nullptr};
    }
    void drop_packer() {
        if (std::exchange(has_packer, false)) packer.~ConvertorPacker();
    }

    // These set the status.
    [[gnu::always_inline]] void note_message() {
        status().MPI_SOURCE = matching::source_of(receive.key);
        status().MPI_TAG = matching::tag_of(receive.key);
        status().MPI_ERROR = MPI_SUCCESS;
        status()._ucount = receive.length;
        if (receive.length > receive.buffer.size) [[unlikely]] {
            status().MPI_ERROR = MPI_ERR_TRUNCATE;
            status()._ucount = receive.buffer.size;
        }
    }
    void note(matching::Outcome outcome);

    // Tells whoever waits, and ends the engine's share.
    template <Threading Mode>
    [[gnu::always_inline]] void complete() {
        const bool is_blocking = std::atomic_ref(owners).load(std::memory_order_relaxed) == 0;
        // Where nobody is to be told, one thread needs none of Open MPI's atomic instructions.
        if (Mode == Threading::kSingle && ompi().req_complete_cb == nullptr &&
            ompi().req_complete == REQUEST_PENDING) [[likely]] {
            ompi().req_complete = REQUEST_COMPLETED;
        } else {
            complete_by_open_mpi();
        }
        if (!is_blocking) leave<Mode>();
    }
    template <Threading Mode>
    [[gnu::always_inline]] void leave() {
        if (add_owners<Mode>(-1) == 0) destroy<Mode>();
    }

    // For a blocking call. Returns the error code.
    template <Threading Mode>
    [[gnu::always_inline]] int wait(mca_pml_base_request_type_t type, ompi_communicator_t& communicator,
                                    int peer, int tag) {
        if (!is_complete()) poll_first();
        if (!is_complete()) wait_longer(type, communicator, peer, tag);
        if constexpr (Mode == Threading::kMultiple) acquire();
        return status().MPI_ERROR;
    }

    template <Threading Mode>
    [[gnu::always_inline]] static void retain(ompi_communicator_t& communicator) {
        auto* const object = reinterpret_cast<opal_object_t*>(&communicator);
        if constexpr (Mode == Threading::kMultiple) OBJ_RETAIN(object);
        if constexpr (Mode == Threading::kSingle)
            object->obj_reference_count = object->obj_reference_count + 1;
    }
    template <Threading Mode>
    [[gnu::always_inline]] static void release(ompi_communicator_t& communicator) {
        auto* const object = reinterpret_cast<opal_object_t*>(&communicator);
        const std::int32_t count = Mode == Threading::kSingle ? object->obj_reference_count : 0;
        if (count <= 1) return release_object(object);
        object->obj_reference_count = count - 1;
    }

  private:
    static Request& at_operation(void* operation) {
        return *reinterpret_cast<Request*>(static_cast<std::byte*>(operation) - sizeof base);
    }
    static void release_object(opal_object_t* object);
    static int cancel(ompi_request_t* handle, int is_complete) noexcept;
    template <Threading Mode>
    static int free_handle(ompi_request_t** handle) noexcept {
        Request& request = of(std::exchange(*handle, MPI_REQUEST_NULL));
        request.leave<Mode>();
        return OMPI_SUCCESS;
    }

    template <Threading Mode>
    [[gnu::always_inline]] int add_owners(int change) {
        if constexpr (Mode == Threading::kSingle) return owners += change;
        return std::atomic_ref(owners).fetch_add(change, std::memory_order_acq_rel) + change;
    }
    template <Threading Mode>
    [[gnu::noinline]] void destroy() {
        if (holds_datatype || copy != nullptr || ompi().req_f_to_c_index != MPI_UNDEFINED) [[unlikely]] {
            release_extras();
        }
        ompi_communicator_t& communicator = comm();
        spare_requests.give_back<Mode>(this);
        release<Mode>(communicator);
    }
    [[gnu::noinline]] void complete_by_open_mpi() {
        publish();
        ompi_request_complete(&ompi(), true);
    }
    void release_extras();
    void hold(ompi_datatype_t* datatype);
    void describe_slowly(matching::Buffer& buffer, const void* address, std::size_t count,
                         ompi_datatype_t* datatype, Direction direction);
    void wait_longer(mca_pml_base_request_type_t type, ompi_communicator_t& communicator, int peer, int tag);

    // Open MPI hands a completion to the waiting thread by barriers that no sanitizer sees.
    void publish() {
        opal_atomic_wmb();
#ifdef __SANITIZE_THREAD__
        __tsan_release(this);
#endif
    }
    void acquire() {
        opal_atomic_rmb();
#ifdef __SANITIZE_THREAD__
        __tsan_acquire(this);
#endif
    }
};

// MPI leaves the error field of a single status alone.
[[gnu::always_inline]] inline void give_status(ompi_status_public_t* to, std::uint64_t key,
                                               std::size_t bytes) {
    if (to == MPI_STATUS_IGNORE) return;
    to->MPI_SOURCE = matching::source_of(key);
    to->MPI_TAG = matching::tag_of(key);
    to->_cancelled = 0;
    to->_ucount = bytes;
}

}  // namespace btl_rdma::pml
