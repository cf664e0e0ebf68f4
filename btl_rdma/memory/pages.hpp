#pragma once

#include <cstddef>

#include "btl_rdma/memory/range.hpp"

namespace btl_rdma {

// 0 if the kernel has no transparent huge pages.
std::size_t huge_page_size() noexcept;

// Fresh zeroed pages that a forked child does not inherit. Every whole huge page among them is asked to be
// one; the size is never rounded up for that, since pinned memory is scarce.
class Pages {
  public:
    // `numa_node` is a preference, or -1. The range is empty if there is no memory.
    Pages(std::size_t size, int numa_node) noexcept;
    ~Pages();
    Pages(const Pages&) = delete;
    Pages& operator=(const Pages&) = delete;

    [[nodiscard]] AddressRange range() const { return range_; }

  private:
    AddressRange range_;
};

}  // namespace btl_rdma
