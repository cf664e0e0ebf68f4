// Has the kernel report unmapping through userfaultfd, so that raw system calls are seen too.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "btl_rdma/base/unique_fd.hpp"
#include "btl_rdma/memory/mappings.hpp"
#include "btl_rdma/memory/unmap_log.hpp"
#include "btl_rdma/memory/watch_allowance.hpp"

namespace btl_rdma {

class KernelWatch {
  public:
    enum class Outcome {
        kWatched,
        kUnwatchable,  // the kernel watches no such memory
        kDeclined,     // it could be watched but is not, so no registration of it may be reused
    };

    // Unmapping a part of watched memory splits a mapping, which WatchAllowance cannot prevent. Beyond so
    // many such fragments, all watching stops until there are fewer again.
    static constexpr std::size_t kMostFragments = 12288;
    // The fragments are counted once in so many unmappings.
    static constexpr std::size_t kUnmappingsPerCount = 1024;

    // Starts the watch and its listener thread. Returns null where userfaultfd is missing or denied.
    static std::unique_ptr<KernelWatch> start(UnmapLog& log) noexcept;

    KernelWatch(UnmapLog& log, UniqueFd events);
    ~KernelWatch();

    // Watches the whole mappings around the range. Watching only a part would split a mapping in two, and
    // mremap refuses a range that spans two. Only one thread at a time may call this.
    Outcome watch(AddressRange range);

    // Whether some thread is inside a call that unmaps watched memory. Its addresses may have been handed
    // out again before the log has heard of it. Costs a system call.
    [[nodiscard]] bool is_unmapping() const noexcept;

  private:
    void listen() noexcept;
    void stop_if_fragmented() noexcept;
    static void close_in_child();

    bool is_known_to_be_watched(AddressRange range);
    void reclaim_edges_if_due();
    Outcome start_watching(AddressRange range, std::size_t most_edges);

    UnmapLog& log_;
    Mappings mappings_;
    Mappings listener_mappings_;
    UniqueFd events_;
    UniqueFd stop_;
    std::atomic<bool> stopping_{false};
    std::atomic<bool> is_fragmented_{false};
    std::vector<AddressRange> watched_;  // some of the ranges watched since the last unmapping
    std::uint64_t changes_seen_ = 0;
    WatchAllowance allowance_;
    std::uint64_t requests_until_reclaim_ = 0;
    std::int64_t line_credit_ = 0;  // how many lines of /proc/self/maps look-ups may still read
    std::thread listener_;
};

}  // namespace btl_rdma
