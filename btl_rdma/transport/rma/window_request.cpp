#include "btl_rdma/transport/rma/window_request.hpp"

namespace btl_rdma {

WindowOperation operation_of(const Transfer& transfer) {
    switch (transfer.kind) {
        case TransferKind::kPut:
            return WindowOperation::kWrite;
        case TransferKind::kGet:
            return WindowOperation::kRead;
        case TransferKind::kFetchAdd:
            return WindowOperation::kAdd;
        case TransferKind::kCompareSwap:
            break;
    }
    return WindowOperation::kCompareSwap;
}

WindowRequest request_for(const Transfer& transfer, std::size_t offset, std::size_t length) {
    return {transfer.remote + offset, transfer.is_atomic() ? transfer.operand : length, transfer.expected,
            transfer.window};
}

Refusal serve(WindowTable& windows, WindowOperation operation, const WindowRequest& request,
              std::span<std::byte> bytes) {
    if (operation == WindowOperation::kWrite) return windows.write(request.window, request.address, bytes);
    if (operation == WindowOperation::kRead) return windows.read(request.window, request.address, bytes);
    const WindowTable::AtomicResult result =
        operation == WindowOperation::kAdd
            ? windows.fetch_add(request.window, request.address, request.operand)
            : windows.compare_swap(request.window, request.address, request.expected, request.operand);
    std::memcpy(bytes.data(), &result.old_value, sizeof result.old_value);
    return result.refusal;
}

}  // namespace btl_rdma
