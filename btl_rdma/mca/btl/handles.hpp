// Registration handles, which are the Keys of the cache or of a window, or a stand-in.
#pragma once

#include "btl_rdma/mca/compat/open_mpi.hpp"
#include "btl_rdma/transport/transport.hpp"

namespace btl_rdma {

mca_btl_base_registration_handle_t* register_memory(mca_btl_base_module_t* btl,
                                                    mca_btl_base_endpoint_t* endpoint, void* address,
                                                    std::size_t size, std::uint32_t flags) noexcept;
int deregister_memory(mca_btl_base_module_t* btl, mca_btl_base_registration_handle_t* handle) noexcept;

// Null if the buffer is not registered yet, or is GPU memory: the transfer then goes through the
// RegistrationPipeline.
const Keys* local_keys_of(const mca_btl_base_registration_handle_t* handle);
// Copies a peer's handle into the transfer. False if the peer could not pin its buffer.
bool address_to(const mca_btl_base_registration_handle_t* handle, Transfer& transfer);

// Whether a PML may have a receiver read a message. Windows can be read either way.
void allow_rendezvous_by_read(bool is_allowed);
bool allows_rendezvous_by_read();

}  // namespace btl_rdma
