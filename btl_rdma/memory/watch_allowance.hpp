// Bounds the mappings that watching memory with userfaultfd adds to the process.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_set>
#include <vector>

#include "btl_rdma/memory/mappings.hpp"

namespace btl_rdma {

// The kernel does not merge mappings across the edge of a watched range, and once both sides have pages it
// never will. So each edge may cost a mapping for as long as one begins or ends there, and edges are counted.
class WatchAllowance {
  public:
    // A buffer's first use may add edges up to kEdgesAtFirstUse in all. Only a buffer that is used again may
    // add more, up to kMostEdges.
    static constexpr std::size_t kEdgesAtFirstUse = 128;
    static constexpr std::size_t kMostEdges = 8192;
    static constexpr std::size_t kMostBuffersRemembered = 16384;

    // Notes a use of the buffer, and returns how many edges there may be for its sake.
    std::size_t limit_for(AddressRange buffer);

    [[nodiscard]] std::size_t edges() const { return edges_.size(); }
    [[nodiscard]] std::size_t new_edges_of(AddressRange whole) const;
    void add_edges_of(AddressRange whole);

    // Forgets the edges at which no mapping begins or ends any more. Reads the whole listing.
    void reclaim(const Mappings& mappings);

  private:
    [[nodiscard]] bool has_edge(std::uintptr_t address) const;

    std::vector<std::uintptr_t> edges_;        // sorted by address
    std::unordered_set<std::uintptr_t> used_;  // the start addresses of buffers that have been used
};

}  // namespace btl_rdma
