// Open MPI's memory hooks, which report unmapping done through the C library.
#pragma once

#include "btl_rdma/memory/memory.hpp"

namespace btl_rdma {

// At most one may exist at a time.
class MemoryHooks {
  public:
    MemoryHooks();
    ~MemoryHooks();
    MemoryHooks(const MemoryHooks&) = delete;
    MemoryHooks& operator=(const MemoryHooks&) = delete;

    // Whether registrations may be cached: the hooks were seen to work, and mpi_leave_pinned is not off.
    [[nodiscard]] bool available() const { return available_; }

    // On return no thread is still reporting to the earlier one. Pass null before destroying a Memory.
    void report_to(Memory* memory);

  private:
    bool opened_ = false;
    bool registered_ = false;
    bool available_ = false;
};

}  // namespace btl_rdma
