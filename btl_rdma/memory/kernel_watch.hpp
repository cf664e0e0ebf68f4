// Has the kernel report unmapping through userfaultfd, so that raw system calls are seen too.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "btl_rdma/memory/mappings.hpp"
#include "btl_rdma/memory/unmap_log.hpp"

namespace btl_rdma {

class KernelWatch {
  public:
    // Null where userfaultfd is missing or denied.
    static std::unique_ptr<KernelWatch> start(UnmapLog& log) noexcept;

    KernelWatch(UnmapLog& log, Descriptor events);
    ~KernelWatch();

    // Watches the whole mappings around the range: a part would be split off, and mremap refuses a range
    // that spans two. False if the kernel will not watch such memory. One caller at a time.
    bool watch(AddressRange range);

    // Whether some thread is inside a call that unmaps watched memory. Its addresses may have been handed
    // out again before the log has heard of it. Costs a system call.
    [[nodiscard]] bool is_unmapping() const noexcept;

  private:
    void listen() noexcept;
    static void close_in_child();

    UnmapLog& log_;
    Mappings mappings_;
    Descriptor events_;
    Descriptor stop_;
    std::atomic<bool> stopping_{false};
    std::vector<AddressRange> watched_;  // some of the ranges watched since the last unmapping
    std::uint64_t changes_seen_ = 0;
    std::thread listener_;
};

}  // namespace btl_rdma
