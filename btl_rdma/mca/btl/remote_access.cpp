#include "btl_rdma/mca/btl/remote_access.hpp"

#include "btl_rdma/mca/btl/gpu_access.hpp"
#include "btl_rdma/mca/btl/handles.hpp"
#include "btl_rdma/mca/btl/module.hpp"
#include "btl_rdma/mca/compat/region_lookup.hpp"
#include "btl_rdma/mca/free_list.hpp"
#include "btl_rdma/mca/plugin.hpp"

namespace btl_rdma {
namespace {

// Open MPI's callback for the end of a put, a get or an atomic.
struct Completion {
    mca_btl_base_endpoint_t* endpoint;
    void* local_address;
    mca_btl_base_registration_handle_t* local_handle;
    mca_btl_base_rdma_completion_fn_t callback;
    void* context;
    void* data;
    bool overlooks_exclusive_lock = false;  // as compat/region_lookup.hpp explains

    void call(bool failed) const {
        if (overlooks_exclusive_lock) *static_cast<std::uint64_t*>(local_address) &= ~kExclusiveLockBit;
        if (callback == nullptr) return;
        callback(&module, endpoint, local_address, local_handle, context, data,
                 failed ? OPAL_ERROR : OPAL_SUCCESS);
    }
};

// An operation while the RegistrationPipeline has it.
struct PipelinedOperation : PipelinedTransfer {
    Completion completion;
};

// An operation, or a chunk of a pipelined one, while the transport has it.
struct Operation : Transfer {
    Completion completion;
    PipelinedOperation* whole = nullptr;
    std::array<std::byte, 8> unwanted_result{};
};

constinit FreeList operations(sizeof(Operation));
constinit FreeList pipelined_operations(sizeof(PipelinedOperation));

// False if memory has run out.
template <Threading Mode>
bool submit(const Transfer& transfer, const Completion& completion, PipelinedOperation* whole = nullptr) {
    void* block = operations.take<Mode>();
    if (block == nullptr) return false;
    Operation& operation = *new (block) Operation{transfer, completion, whole};
    if (transfer.local == nullptr) operation.local = operation.unwanted_result.data();
    transport().submit<Mode>(peer_of(completion.endpoint), operation);
    return true;
}

template <Threading Mode>
struct PipelineUser {
    static bool submit(PipelinedTransfer& transfer, const Transfer& chunk) {
        auto& whole = static_cast<PipelinedOperation&>(transfer);
        return btl_rdma::submit<Mode>(chunk, whole.completion, &whole);
    }
    static void on_finished(PipelinedTransfer& transfer) {
        auto& whole = static_cast<PipelinedOperation&>(transfer);
        whole.completion.call(whole.rest.failed);
        pipelined_operations.give_back<Mode>(&whole);
    }
    [[noreturn]] static void end_job(const std::string& reason) { btl_rdma::end_job(reason); }
};

// No device and no processor can change a word across its alignment atomically. osc/rdma then does the
// operation under the target's lock, as every other origin of that word does too.
bool is_supported(std::uint64_t remote_address, int flags) {
    return flags == 0 && remote_address % sizeof(std::uint64_t) == 0;
}

// Null if memory has run out.
template <Threading Mode>
[[gnu::always_inline]] inline PipelinedOperation* make_pipelined(const Transfer& transfer,
                                                                 const Completion& completion) {
    void* block = pipelined_operations.take<Mode>();
    if (block == nullptr) return nullptr;
    const RailDevices& devices = transport().devices_for(peer_of(completion.endpoint));
    return new (block) PipelinedOperation{{transfer, &devices}, completion};
}

// For a transfer whose local buffer is at `place`, or whose remote one is registered GPU memory.
template <Threading Mode>
[[gnu::noinline]] int start_for_gpu(Transfer transfer, std::optional<GpuPlace> place, Completion completion) {
    const GpuPlan plan = plan_for_gpu(peer_of(completion.endpoint), transfer, place, nullptr);
    const bool is_ready = transfer.local_keys != nullptr
                              ? (plan.devices & ~devices_with_keys(transfer.local_keys->local)) == 0
                              : transfer.is_served() && !place;
    if (is_ready) {
        transfer.is_for_gpu = plan.devices != 0;
        return submit<Mode>(transfer, completion) ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
    }
    PipelinedOperation* whole = make_pipelined<Mode>(transfer, completion);
    if (whole == nullptr) return OPAL_ERR_OUT_OF_RESOURCE;
    pipeline().start_for_gpu<Mode, PipelineUser<Mode>>(*whole, plan);
    return OPAL_SUCCESS;
}

template <Threading Mode>
int start(Transfer transfer, mca_btl_base_registration_handle_t* remote_handle,
          const Completion& completion) {
    transfer.local = static_cast<std::byte*>(completion.local_address);
    if (transfer.length == 0)
        return submit<Mode>(transfer, completion) ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
    // osc/rdma would try again for ever.
    if (remote_handle == nullptr)
        end_job("Open MPI asked for an access to memory that its owner did not register");
    if (!address_to(remote_handle, transfer)) return OPAL_ERROR;  // a put, which ob1 then copies instead
    transfer.local_keys = local_keys_of(completion.local_handle);
    const bool lacks_keys = transfer.local_keys == nullptr && transfer.local != nullptr;
    const std::optional<GpuPlace> place = lacks_keys ? memory().locate_on_gpu(transfer.local) : std::nullopt;
    if (place || transfer.window.is_on_gpu()) [[unlikely]] {
        return start_for_gpu<Mode>(transfer, place, completion);
    }
    if (!lacks_keys || transfer.is_served())
        return submit<Mode>(transfer, completion) ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
    PipelinedOperation* whole = make_pipelined<Mode>(transfer, completion);
    if (whole == nullptr) return OPAL_ERR_OUT_OF_RESOURCE;
    pipeline().start<Mode, PipelineUser<Mode>>(*whole);
    return OPAL_SUCCESS;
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
    auto& operation = static_cast<Operation&>(transfer);
    // osc/rdma looks at no status, so a job that tolerates failed processes would go on with a wrong result.
    if (transfer.failed && transfer.window.is_the_programs()) {
        end_job("ending the job, since an access to a window of rank " +
                std::to_string(peer_of(operation.completion.endpoint).name.rank & ~PeerName::kLoopbackBit) +
                " failed, and Open MPI cannot tell the program so");
    }
    if (operation.whole != nullptr) {
        pipeline().on_chunk_done<Mode, PipelineUser<Mode>>(*operation.whole, transfer);
    } else {
        operation.completion.call(transfer.failed);
    }
    operations.give_back<Mode>(&operation);
}

template struct RemoteAccess<Threading::kSingle>;
template struct RemoteAccess<Threading::kMultiple>;

void free_accesses() {
    operations.clear();
    pipelined_operations.clear();
}

}  // namespace btl_rdma
