// Registration handles, which are the cache's Keys, or one of two stand-ins.
#pragma once

#include <optional>

#include "btl_rdma/mca/open_mpi.hpp"
#include "btl_rdma/memory/registration.hpp"

namespace btl_rdma {

constexpr unsigned kGetSinkAccess = kReadSink | kRelaxedOrder;
constexpr unsigned kPutSourceAccess = kLocalRead | kRelaxedOrder;

mca_btl_base_registration_handle_t* register_memory(mca_btl_base_module_t* btl,
                                                    mca_btl_base_endpoint_t* endpoint, void* address,
                                                    std::size_t size, std::uint32_t flags) noexcept;
int deregister_memory(mca_btl_base_module_t* btl, mca_btl_base_registration_handle_t* handle) noexcept;

// Null if the buffer is not registered yet: the transfer then goes piece by piece.
const Keys* local_keys_of(const mca_btl_base_registration_handle_t* handle);
// Nothing if the peer could not pin its buffer.
std::optional<RemoteKeys> remote_keys_of(const mca_btl_base_registration_handle_t* handle);

}  // namespace btl_rdma
