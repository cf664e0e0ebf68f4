// The MPI_Message of a matched probe. Open MPI's own list of them needs 16-byte atomics, and so a compiler
// option that differs between processors.
#pragma once

#include "btl_rdma/mca/pml/request.hpp"

namespace btl_rdma::pml {

inline constinit FreeList spare_messages(sizeof(ompi_message_t));

// It holds a reference to the communicator.
template <Threading Mode>
[[gnu::noinline]] ompi_message_t* make_message(const matching::Probed& found, ompi_communicator_t& comm) {
    void* const block = spare_messages.take<Mode>();
    if (block == nullptr) end_job("out of memory for a matched probe");
    auto* const message = new (block) ompi_message_t;
    Request::retain<Mode>(comm);
    message->m_f_to_c_index = MPI_UNDEFINED;
    message->comm = &comm;
    message->req_ptr = found.claimed;
    message->peer = matching::source_of(found.key);
    message->count = found.length;
    return message;
}

inline matching::Held& held_of(const ompi_message_t& message) {
    return *static_cast<matching::Held*>(message.req_ptr);
}

// That reference is left for the caller to release.
template <Threading Mode>
void free_message(ompi_message_t& message) {
    if (message.m_f_to_c_index != MPI_UNDEFINED)
        opal_pointer_array_set_item(&ompi_message_f_to_c_table, message.m_f_to_c_index, nullptr);
    spare_messages.give_back<Mode>(&message);
}

}  // namespace btl_rdma::pml
