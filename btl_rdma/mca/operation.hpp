// A put, get or atomic while the engine has it.
#pragma once

#include <array>

#include "btl_rdma/mca/free_list.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/region_lookup.hpp"

namespace btl_rdma {

// Whom to tell of the end.
struct Caller {
    mca_btl_base_endpoint_t* endpoint;
    void* local_address;
    mca_btl_base_registration_handle_t* local_handle;
    mca_btl_base_rdma_completion_fn_t callback;
    void* context;
    void* data;
    bool overlooks_exclusive_lock = false;

    void tell(bool failed) const {
        if (overlooks_exclusive_lock) *static_cast<std::uint64_t*>(local_address) &= ~kExclusiveLockBit;
        if (callback == nullptr) return;
        callback(&module, endpoint, local_address, local_handle, context, data,
                 failed ? OPAL_ERROR : OPAL_SUCCESS);
    }
};

struct WholeTransfer;

struct Operation {
    Transfer transfer;
    Caller caller;
    WholeTransfer* whole = nullptr;  // if this is a piece
    std::array<std::byte, 8> unwanted_result{};
};

inline constinit FreeList operations(sizeof(Operation));

template <Threading Mode>
bool submit(const Transfer& transfer, const Caller& caller, WholeTransfer* whole = nullptr) {
    void* block = operations.take<Mode>();
    if (block == nullptr) return false;
    Operation& operation = *new (block) Operation{transfer, caller, whole};
    if (transfer.local == nullptr) operation.transfer.local = operation.unwanted_result.data();
    engine().submit<Mode>(peer_of(caller.endpoint), operation.transfer);
    return true;
}

}  // namespace btl_rdma
