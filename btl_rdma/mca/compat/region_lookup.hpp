// A way round a deadlock in Open MPI 4.1.4, with any BTL, on the first access to a remote dynamic window.
//
// Its osc/rdma looks up the target's regions under their exclusive lock, and then waits to share that same
// lock. Both steps are atomics of this plugin, known by the function that calls them. The second is told
// that nobody holds the lock exclusively, which is safe, since its caller is the one who does.
#pragma once

#include <cstdint>

namespace btl_rdma {

constexpr std::uint64_t kExclusiveLockBit = std::uint64_t{1} << 63;

// `caller` is the return address of the BTL's entry point.
void note_exclusive_lock(const void* caller);
bool waits_for_own_lock(const void* caller);

}  // namespace btl_rdma
