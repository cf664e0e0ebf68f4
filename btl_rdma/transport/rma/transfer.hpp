#pragma once

#include <cstddef>
#include <cstdint>

#include "btl_rdma/memory/registration.hpp"

namespace btl_rdma {

enum class TransferKind : std::uint8_t { kPut, kGet, kFetchAdd, kCompareSwap };

// A put, a get or an atomic. The transport's user owns it, and gets it back once through `progress`.
struct Transfer {
    TransferKind kind = TransferKind::kPut;
    std::uint8_t tag = 0;              // tells the user's own kinds of transfer apart
    bool is_for_gpu = false;           // a device is to move it, and either end is registered GPU memory
    std::byte* local = nullptr;        // for an atomic, where the old value goes
    const Keys* local_keys = nullptr;  // null if it is served, or an atomic whose old value is not wanted
    std::uint64_t remote = 0;
    RemoteKeys remote_keys{};
    WindowKey window{};
    std::size_t length = 0;
    std::uint64_t operand = 0;
    std::uint64_t expected = 0;

    // The transport sets the rest.
    Transfer* next = nullptr;
    std::size_t bytes_posted = 0;
    std::uint32_t stripes_in_flight = 0;
    bool queued = false;
    bool failed = false;

    [[nodiscard]] bool is_atomic() const { return kind >= TransferKind::kFetchAdd; }
    // Whether no device can do this to the remote memory, so that its owner's processor must.
    [[nodiscard]] bool is_served() const {
        return window.serves(kind == TransferKind::kGet ? kRemoteRead
                             : is_atomic()              ? kRemoteWrite | kRemoteAtomic
                                                        : kRemoteWrite);
    }
    // Whether the processor must keep away from the local buffer.
    [[nodiscard]] bool is_local_on_gpu() const { return is_for_gpu && local_keys->window.is_on_gpu(); }
};

}  // namespace btl_rdma
