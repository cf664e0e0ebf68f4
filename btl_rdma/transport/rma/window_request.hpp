// A request that the owner of an MPI window access it with its processor. docs/wire-format.md has the layout.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "btl_rdma/memory/window_table.hpp"
#include "btl_rdma/transport/rma/transfer.hpp"
#include "btl_rdma/transport/wire/frag_format.hpp"

namespace btl_rdma {

enum class WindowOperation : std::uint8_t { kAdd = 1, kCompareSwap = 2, kWrite = 3, kRead = 4 };

struct WindowRequest {
    Le64 address;
    Le64 operand;  // for a write or a read, the length
    Le64 expected;
    WindowKey window;
};
static_assert(sizeof(WindowRequest) == kWindowRequestBytes);

constexpr std::size_t kMaxWindowRequestsInFlight = 64;
constexpr std::size_t kServedChunkBytes = kSegmentBytes - kHeaderBytes - sizeof(WindowRequest);

// `data_bytes` follow the request, and no write or read may be longer than `most_bytes`.
inline bool is_well_formed(WindowOperation operation, const WindowRequest& request, std::size_t data_bytes,
                           std::size_t most_bytes) {
    if (operation == WindowOperation::kAdd || operation == WindowOperation::kCompareSwap)
        return data_bytes == 0;
    if (request.operand == 0 || request.operand > most_bytes) return false;
    if (operation == WindowOperation::kWrite) return data_bytes == request.operand;
    return operation == WindowOperation::kRead && data_bytes == 0;
}

// The request for `length` bytes of the transfer, from `offset` on.
WindowRequest request_for(const Transfer& transfer, std::size_t offset, std::size_t length);
WindowOperation operation_of(const Transfer& transfer);
// Carries a request out. `bytes` are what a write stores, or the room for what any other operation fetches.
Refusal serve(WindowTable& windows, WindowOperation operation, const WindowRequest& request,
              std::span<std::byte> bytes);

}  // namespace btl_rdma
