#include "btl_rdma/mca/remote_access.hpp"

#include <mutex>

#include "btl_rdma/mca/free_list.hpp"
#include "btl_rdma/mca/handles.hpp"
#include "btl_rdma/mca/plugin.hpp"
#include "btl_rdma/mca/region_lookup.hpp"

namespace btl_rdma {
namespace {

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

// A get into a buffer that is not registered yet. Each piece travels while the next is being registered.
struct PiecewiseGet {
    Transfer rest;
    Caller caller;
    std::size_t piece_bytes = 256 * 1024;
    std::size_t pieces_in_flight = 0;
    std::mutex mutex{};
};

struct Operation {
    Transfer transfer;
    Caller caller;
    PiecewiseGet* whole = nullptr;
    std::array<std::byte, 8> unwanted_result{};
};

constinit FreeList operations(sizeof(Operation));
constinit FreeList piecewise_gets(sizeof(PiecewiseGet));

template <Threading Mode>
bool submit(const Transfer& transfer, const Caller& caller, PiecewiseGet* whole = nullptr) {
    void* block = operations.take<Mode>();
    if (block == nullptr) return false;
    Operation& operation = *new (block) Operation{transfer, caller, whole};
    if (transfer.local == nullptr) operation.transfer.local = operation.unwanted_result.data();
    engine().submit<Mode>(peer_of(caller.endpoint), operation.transfer);
    return true;
}

// Goes on until memory cannot be pinned; pieces that finish make room again. The cuts are the same each time,
// so that a buffer that is used again finds its pieces registered.
template <Threading Mode>
void submit_pieces(PiecewiseGet& whole) {
    constexpr std::size_t kMostPieceBytes = 16 << 20;
    Transfer& rest = whole.rest;
    while (rest.length > 0 && !rest.failed) {
        Transfer piece = rest;
        piece.length = rest.length < 2 * whole.piece_bytes ? rest.length : whole.piece_bytes;
        piece.local_keys = memory().acquire(piece.local, piece.length, kGetSinkAccess);
        if (piece.local_keys == nullptr) return;
        if (!submit<Mode>(piece, whole.caller, &whole)) return memory().release(piece.local_keys);
        ++whole.pieces_in_flight;
        rest.local += piece.length;
        rest.remote += piece.length;
        rest.length -= piece.length;
        if (4 * whole.piece_bytes <= std::min(kMostPieceBytes, memory().budget() / 8)) whole.piece_bytes *= 4;
    }
}

template <Threading Mode>
bool get_piecewise(const Transfer& transfer, const Caller& caller) {
    void* block = piecewise_gets.take<Mode>();
    if (block == nullptr) return false;
    auto* whole = new (block) PiecewiseGet{transfer, caller};
    {
        const std::lock_guard lock(whole->mutex);
        submit_pieces<Mode>(*whole);
        if (whole->pieces_in_flight > 0) return true;
    }
    piecewise_gets.give_back<Mode>(whole);
    return false;
}

template <Threading Mode>
void finish_piece(PiecewiseGet& whole, const Transfer& piece) {
    memory().release(piece.local_keys);
    {
        const std::lock_guard lock(whole.mutex);
        --whole.pieces_in_flight;
        if (piece.failed) whole.rest.failed = true;
        submit_pieces<Mode>(whole);
        if (whole.pieces_in_flight > 0) return;
    }
    whole.caller.tell(whole.rest.failed || whole.rest.length > 0);
    piecewise_gets.give_back<Mode>(&whole);
}

// A refusal makes ob1 copy the message instead.
template <Threading Mode>
int start(Transfer transfer, mca_btl_base_registration_handle_t* remote_handle, const Caller& caller) {
    transfer.local = static_cast<std::byte*>(caller.local_address);
    if (transfer.length == 0) return submit<Mode>(transfer, caller) ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
    const std::optional<RemoteKeys> remote_keys = remote_keys_of(remote_handle);
    if (!remote_keys) return OPAL_ERROR;
    transfer.remote_keys = *remote_keys;
    transfer.local_keys = local_keys_of(caller.local_handle);
    if (transfer.local_keys != nullptr || transfer.local == nullptr)
        return submit<Mode>(transfer, caller) ? OPAL_SUCCESS : OPAL_ERR_OUT_OF_RESOURCE;
    return transfer.kind == TransferKind::kGet && get_piecewise<Mode>(transfer, caller) ? OPAL_SUCCESS
                                                                                        : OPAL_ERROR;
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
    if (operation != MCA_BTL_ATOMIC_ADD || flags != 0) return OPAL_ERR_NOT_SUPPORTED;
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
    if (flags != 0) return OPAL_ERR_NOT_SUPPORTED;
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
    if (operation.whole != nullptr) {
        finish_piece<Mode>(*operation.whole, transfer);
    } else {
        operation.caller.tell(transfer.failed);
    }
    operations.give_back<Mode>(&operation);
}

template struct RemoteAccess<Threading::kSingle>;
template struct RemoteAccess<Threading::kMultiple>;

void free_accesses() {
    operations.clear();
    piecewise_gets.clear();
}

}  // namespace btl_rdma
