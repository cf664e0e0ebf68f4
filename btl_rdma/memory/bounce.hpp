// The bounce buffer: one pinned block, set aside at the start, through which buffers that cannot be pinned
// are copied.
#pragma once

#include "btl_rdma/base/error.hpp"
#include "btl_rdma/memory/memory.hpp"

namespace btl_rdma {

constexpr std::size_t kBounceBytes = 32 * 1024;

// Throws Error.
inline std::unique_ptr<PinnedBlock> allocate_bounce_buffer(Memory& memory) {
    std::unique_ptr<PinnedBlock> block = memory.allocate(kBounceBytes, kReadSink, Claim::kEssential);
    if (!block) throw Error(memory.explain_shortage(kBounceBytes));
    return block;
}

}  // namespace btl_rdma
