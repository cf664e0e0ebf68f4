// Counts the heap allocations and the mutex locks that the plugin's own code makes on one thread.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace btl_rdma::test {

struct Calls {
    std::uint64_t count = 0;
    // The first few callers.
    std::array<std::uintptr_t, 6> sites{};

    void add(std::uintptr_t site);
    // As offsets into the files of the two components.
    std::string list_sites() const;
};

struct PluginCalls {
    Calls allocations, locks;
};

// A call is the plugin's if its nearest caller outside the C and C++ libraries is. So operator new counts,
// and what Open MPI's callbacks or the verbs library do on top of the plugin's frames does not.
void start_counting();
PluginCalls stop_counting();

}  // namespace btl_rdma::test
