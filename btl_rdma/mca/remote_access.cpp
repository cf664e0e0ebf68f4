#include "btl_rdma/mca/remote_access.hpp"

#include "btl_rdma/mca/handles.hpp"
#include "btl_rdma/mca/module.hpp"
#include "btl_rdma/mca/operation.hpp"
#include "btl_rdma/mca/piecewise.hpp"

namespace btl_rdma {
namespace {

// No device and no processor can change a word across its alignment atomically. osc/rdma then does the
// operation under the target's lock, as every other origin of that word does too.
bool is_supported(std::uint64_t remote_address, int flags) {
    return flags == 0 && remote_address % sizeof(std::uint64_t) == 0;
}

template <Threading Mode>
int start(Transfer transfer, mca_btl_base_registration_handle_t* remote_handle, const Caller& caller) {
    transfer.local = static_cast<std::byte*>(caller.local_address);
    if (transfer.length == 0) return submit<Mode>(transfer, caller) ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
    // osc/rdma would try again for ever.
    if (remote_handle == nullptr)
        end_job("Open MPI asked for an access to memory that its owner did not register");
    if (!address_to(remote_handle, transfer)) return OPAL_ERROR;  // a put, which ob1 then copies instead
    transfer.local_keys = local_keys_of(caller.local_handle);
    if (transfer.local_keys != nullptr || transfer.local == nullptr ||
        (transfer.is_served() && !memory().is_on_accelerator(transfer.local))) {
        return submit<Mode>(transfer, caller) ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
    }
    return Piecewise<Mode>::start(transfer, caller) ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
}

template <Threading Mode, TransferKind Kind>
int move_bytes(mca_btl_base_module_t* /*btl*/, mca_btl_base_endpoint_t* endpoint, void* local_address,
               std::uint64_t remote_address, mca_btl_base_registration_handle_t* local_handle,
               mca_btl_base_registration_handle_t* remote_handle, std::size_t size, int /*flags*/,
               int /*order*/, mca_btl_base_rdma_completion_fn_t callback, void* context,
               void* data) noexcept {
    return start<Mode>({.kind = Kind, .remote = remote_address, .length = size}, remote_handle,
                       {endpoint, local_address, local_handle, callback, context, data});
}

template <Threading Mode>
int fetch_and_operate(mca_btl_base_module_t* /*btl*/, mca_btl_base_endpoint_t* endpoint, void* local_address,
                      std::uint64_t remote_address, mca_btl_base_registration_handle_t* local_handle,
                      mca_btl_base_registration_handle_t* remote_handle, mca_btl_base_atomic_op_t operation,
                      std::uint64_t operand, int flags, int /*order*/,
                      mca_btl_base_rdma_completion_fn_t callback, void* context, void* data) noexcept {
    if (operation != MCA_BTL_ATOMIC_ADD || !is_supported(remote_address, flags))
        return OPAL_ERR_NOT_SUPPORTED;
    const bool is_deadlock =
        operand == 1 && local_address != nullptr && waits_for_own_lock(__builtin_return_address(0));
    return start<Mode>(
        {.kind = TransferKind::kFetchAdd, .remote = remote_address, .length = 8, .operand = operand},
        remote_handle, {endpoint, local_address, local_handle, callback, context, data, is_deadlock});
}

// Without this, osc/rdma needs a buffer to release a lock, and can wait for the one that it holds itself.
template <Threading Mode>
int operate(mca_btl_base_module_t* btl, mca_btl_base_endpoint_t* endpoint, std::uint64_t remote_address,
            mca_btl_base_registration_handle_t* remote_handle, mca_btl_base_atomic_op_t operation,
            std::uint64_t operand, int flags, int order, mca_btl_base_rdma_completion_fn_t callback,
            void* context, void* data) noexcept {
    return fetch_and_operate<Mode>(btl, endpoint, nullptr, remote_address, nullptr, remote_handle, operation,
                                   operand, flags, order, callback, context, data);
}

template <Threading Mode>
int compare_and_swap(mca_btl_base_module_t* /*btl*/, mca_btl_base_endpoint_t* endpoint, void* local_address,
                     std::uint64_t remote_address, mca_btl_base_registration_handle_t* local_handle,
                     mca_btl_base_registration_handle_t* remote_handle, std::uint64_t expected,
                     std::uint64_t value, int flags, int /*order*/,
                     mca_btl_base_rdma_completion_fn_t callback, void* context, void* data) noexcept {
    if (!is_supported(remote_address, flags)) return OPAL_ERR_NOT_SUPPORTED;
    if (BTL_RDMA_OMPI_SERIES == 4 && value == kExclusiveLockBit)
        note_exclusive_lock(__builtin_return_address(0));
    return start<Mode>({.kind = TransferKind::kCompareSwap,
                        .remote = remote_address,
                        .length = 8,
                        .operand = value,
                        .expected = expected},
                       remote_handle, {endpoint, local_address, local_handle, callback, context, data});
}

}  // namespace

template <Threading Mode>
void RemoteAccess<Mode>::install() {
    module.btl_put = move_bytes<Mode, TransferKind::kPut>;
    module.btl_get = move_bytes<Mode, TransferKind::kGet>;
    module.btl_atomic_op = operate<Mode>;
    module.btl_atomic_fop = fetch_and_operate<Mode>;
    module.btl_atomic_cswap = compare_and_swap<Mode>;
    module.btl_register_mem = register_memory;
    module.btl_deregister_mem = deregister_memory;
}

template <Threading Mode>
void RemoteAccess<Mode>::complete(Transfer& transfer) {
    auto& operation = reinterpret_cast<Operation&>(transfer);
    // osc/rdma looks at no status, so a job that tolerates failed processes would go on with a wrong result.
    if (transfer.failed && transfer.window.is_the_programs()) {
        end_job("ending the job, since an access to a window of rank " +
                std::to_string(peer_of(operation.caller.endpoint).name.rank & ~PeerName::kLoopbackBit) +
                " failed, and Open MPI cannot tell the program so");
    }
    if (operation.whole != nullptr) {
        Piecewise<Mode>::finish_piece(*operation.whole, transfer);
    } else {
        operation.caller.tell(transfer.failed);
    }
    operations.give_back<Mode>(&operation);
}

template struct RemoteAccess<Threading::kSingle>;
template struct RemoteAccess<Threading::kMultiple>;

void free_accesses() {
    operations.clear();
    free_whole_transfers();
}

}  // namespace btl_rdma
